//! The checks on a scoped token that depend on the host's modules, connections and files.
//!
//! A check that finds a connection returns its name, and the request must then act as that name.
//! Otherwise the default could change between the check and the call.

use std::sync::Arc;

use lf_protocol::methods::FileRef;
use lf_protocol::{CallError, Kind, code};

use crate::credentials::{Credentials, Prepared, default_name, exists};
use crate::dispatch::{refusal, unavailable};
use crate::files::FileStore;
use crate::modules::{Module, Supervisor};
use crate::scope::ScopedToken;

pub struct Authorizer {
    pub supervisor: Arc<Supervisor>,
    pub credentials: Arc<Credentials>,
    pub files: Arc<FileStore>,
}

impl Authorizer {
    /// The module of this name. The token learns nothing of a module that it does not name.
    pub fn module(
        &self,
        token: &ScopedToken,
        name: &str,
    ) -> Result<Option<Arc<Module>>, CallError> {
        token.check_module(name)?;
        let module = self.supervisor.module(name);
        match module.as_ref().is_some_and(|module| module.spec().kind == Some(Kind::Core)) {
            true => Err(token.refuse(format_args!("cannot use `{name}`, which is a core module"))),
            false => Ok(module),
        }
    }

    /// The connection that a call with this `using` would act as, if the module takes one. The
    /// usual errors about connections name others, so none of them is passed on.
    pub async fn connection(
        &self,
        token: &ScopedToken,
        module: &Module,
        using: Option<&str>,
    ) -> Result<Option<String>, CallError> {
        using.map(|name| token.check_connection(name)).transpose()?;
        let (name, manifest) = (module.name(), module.known_manifest().await.map_err(unavailable)?);
        if module.spec().is_replay() || manifest.credentials.is_empty() {
            return Ok(using.map(Into::into));
        }
        let found = match (self.prepared(module, using).await, using) {
            (Some(prepared), _) => Some(prepared),
            (None, Some(using)) if exists(&self.credentials, name, using).await? => {
                Some(using.into())
            }
            (None, Some(using)) => {
                let message = format!("module `{name}` has no connection `{using:.200}`");
                return Err(refusal(code::CREDENTIAL_MISSING, message));
            }
            (None, None) => match default_name(&self.credentials, name, &manifest).await {
                Err(store_failed) if store_failed.retryable => return Err(store_failed),
                found => found.ok().flatten(),
            },
        };
        found.filter(|found| token.names_connection(found)).map(Some).ok_or_else(|| {
            token.refuse(format_args!(
                "names no connection that is the default of module `{name}`; give `using`"
            ))
        })
    }

    /// Whether the token may see what was made for this module and connection, such as an await.
    /// What has no connection hears of them all.
    pub async fn covers(
        &self,
        token: &ScopedToken,
        module: &str,
        using: Option<&str>,
    ) -> Result<bool, CallError> {
        match (self.module(token, module), using) {
            (Err(_), _) => Ok(false),
            (Ok(_), Some(using)) => Ok(token.names_connection(using)),
            (Ok(None), None) => Ok(token.names_every_connection()),
            (Ok(Some(module)), None) => has_all_connections(token, &module).await,
        }
    }

    /// A module's connections share its state, so the token must name all that it can ever have.
    pub async fn check_state(&self, token: &ScopedToken, module: &Module) -> Result<(), CallError> {
        if has_all_connections(token, module).await? {
            return Ok(());
        }
        Err(token.refuse(format_args!(
            "needs `--using '*'` for the state of module `{}`, which all of its connections share",
            module.name()
        )))
    }

    /// Checks a ref that is to be opened, and returns the connection to ask its owner as. `module`
    /// is the owner of a ref that names none.
    pub async fn file(
        &self,
        token: &ScopedToken,
        file: &FileRef,
        module: Option<&str>,
        using: Option<&str>,
    ) -> Result<Option<String>, CallError> {
        if crate::files::is_stored(file) {
            return self.files.owners.check(token, file).await.map(|()| None);
        }
        let owner = crate::files::owner_of(file).or(module);
        let owner = owner.map(|name| self.module(token, name)).transpose()?.flatten();
        let unowned = || token.refuse("cannot open a file that belongs to none of its modules");
        self.connection(token, &*owner.ok_or_else(unowned)?, using).await
    }

    /// The name of a connection that is ready for calls, which is known without asking the store.
    async fn prepared(&self, module: &Module, using: Option<&str>) -> Option<String> {
        let instance = module.view().serving.first().cloned()?;
        let prepared = Prepared::choose(&self.credentials, &instance, using).await.ok()?;
        Some(prepared.connection.clone())
    }
}

async fn has_all_connections(token: &ScopedToken, module: &Module) -> Result<bool, CallError> {
    Ok(token.names_every_connection()
        || module.known_manifest().await.map_err(unavailable)?.credentials.is_empty())
}
