//! Which connection a call acts as.

use lf_protocol::{CallError, code};

use super::{Carried, Credentials, Record, unavailable};
use crate::dispatch::refusal;
use crate::modules::Instance;

/// No entry has a longer name, and a key of the store must hold it.
pub const MAX_NAME_LEN: usize = 200;

impl Credentials {
    /// The connection that `using` names, else the module's only or default one. It may be stale.
    pub async fn choose(
        &self,
        instance: &Instance,
        using: Option<&str>,
    ) -> Result<Carried, CallError> {
        let (module, declared) = (&instance.spec.name, &instance.manifest.credentials);
        let missing = |why: String| refusal(code::CREDENTIAL_MISSING, why);
        if declared.is_empty() {
            return Err(missing(format!(
                "module `{module}` declares no credentials; leave out `using`"
            )));
        }
        if !instance.endpoint.address().is_confidential() {
            return Err(missing(format!(
                "a credential cannot go to module `{module}` in plain HTTP; give it an https:// `url`"
            )));
        }
        let (name, record) = match using {
            Some(name) => (name.to_owned(), self.named(module, name).await?),
            None => self.usual(instance).await?.ok_or_else(|| {
                missing(format!(
                    "module `{module}` needs a credential; run `lf credential add {module}`"
                ))
            })?,
        };
        let Some(spec) = record.fills(declared) else {
            let names: Vec<_> = declared.iter().map(|spec| spec.name.as_str()).collect();
            let given = record
                .credential
                .map_or("no credential".into(), |it| format!("the credential `{it}`"));
            return Err(missing(format!(
                "`{name}` is bound to {given}, and module `{module}` declares {}",
                names.join(", ")
            )));
        };
        if let Some(field) = record.lacks(spec) {
            return Err(missing(format!(
                "`{name}` has no `{field}`; add it with `lf credential update {name}`"
            )));
        }
        if spec.oauth2.is_some() {
            // The module may rotate its tokens, which could not be kept without the key.
            self.vault.check_key().await.map_err(unavailable)?;
        }
        Ok(Carried { module: module.clone(), name, spec: spec.clone(), record })
    }

    pub(super) async fn named(&self, module: &str, name: &str) -> Result<Record, CallError> {
        let name = &name[..name.floor_char_boundary(MAX_NAME_LEN + 1)];
        if let (Some(record), _) = self.load(module, name).await.map_err(unavailable)? {
            return Ok(record);
        }
        let all = self.load_all(None).await.map_err(unavailable)?;
        let why = match all.keys().find(|(_, other)| other == name) {
            Some((owner, _)) => format!("`{name}` is bound to module `{owner}`, not `{module}`"),
            None => {
                let own: Vec<_> =
                    all.keys().filter(|id| id.0 == module).map(|id| id.1.as_str()).collect();
                format!(
                    "module `{module}` has no connection `{name}`; {}",
                    lf_base::suggest::hint(name, &own)
                )
            }
        };
        Err(refusal(code::CREDENTIAL_MISSING, why))
    }

    /// The module's only or default connection, if it has any.
    pub(super) async fn usual(
        &self,
        instance: &Instance,
    ) -> Result<Option<(String, Record)>, CallError> {
        let (module, declared) = (&instance.spec.name, &instance.manifest.credentials);
        let all = self.load_all(Some(module)).await.map_err(unavailable)?.into_iter();
        // An install that holds no credential as well is no candidate.
        let is_connection =
            |record: &Record| record.credential.is_some() || record.fills(declared).is_some();
        let mut all: Vec<_> =
            all.filter(|(_, it)| is_connection(it)).map(|((_, name), it)| (name, it)).collect();
        if all.iter().any(|(_, record)| record.default) {
            all.retain(|(_, record)| record.default);
        }
        if all.len() < 2 {
            return Ok(all.pop());
        }
        let names: Vec<_> = all.iter().map(|(name, _)| name.as_str()).take(40).collect();
        let why = format!(
            "module `{module}` has several connections ({}); name one with `using`, or mark just one `default: true`",
            names.join(", ")
        );
        Err(refusal(code::CREDENTIAL_MISSING, why))
    }
}
