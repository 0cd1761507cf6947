//! Adds, updates and deletes connections, checking each against what its module declares.

use std::sync::Arc;

use lf_api::connections::{
    Connection, ConnectionUpdate, CredentialForm, CredentialQuery, Deleted, FormField, FormValues,
    NewConnection, Source,
};
use lf_base::suggest;
use lf_call::credentials::{
    ACCESS_TOKEN, Credentials, EXPIRES_AT, Fields, MAX_NAME_LEN, REFRESH_TOKEN, check_name,
};
use lf_call::modules::{Instance, Module, Supervisor};
use lf_config::{Entry, field};
use lf_protocol::{CredentialKind, CredentialSpec};
use tokio::sync::Mutex;

use super::form::{self, EntryError, Result, find_module, invalid};
use crate::connectors::Connectors;
use crate::events::Events;

const TOKEN_FIELDS: [&str; 3] = [ACCESS_TOKEN, REFRESH_TOKEN, EXPIRES_AT];

/// An entry that is not saved yet, and the credential that it is for.
pub(super) type Draft = (Entry, CredentialSpec);

pub struct ConnectionEditor {
    credentials: Arc<Credentials>,
    supervisor: Arc<Supervisor>,
    connectors: Arc<Connectors>,
    events: Arc<Events>,
    /// An edit reads an entry and writes it back, so edits run one at a time.
    edit_lock: Arc<Mutex<()>>,
}

impl ConnectionEditor {
    pub fn new(
        credentials: Arc<Credentials>,
        supervisor: Arc<Supervisor>,
        connectors: Arc<Connectors>,
        events: Arc<Events>,
        edit_lock: Arc<Mutex<()>>,
    ) -> Arc<Self> {
        Arc::new(Self { credentials, supervisor, connectors, events, edit_lock })
    }

    pub async fn form(&self, module: &str, query: CredentialQuery) -> Result<CredentialForm> {
        let CredentialQuery { credential, entry } = query;
        let instance = self.module(module)?.ready().await?;
        let entry = match entry {
            Some(entry) => entry,
            None => choose_credential(&instance, credential.as_deref())?.name.clone(),
        };
        let existing = self.find_replaceable(&entry, module).await?;
        let exists = existing.is_some();
        let credential = credential.or(existing.and_then(|entry| entry.credential));
        let spec = choose_credential(&instance, credential.as_deref())?;
        let is_sign_in = spec.kind == CredentialKind::OAuth2;
        let fields = questions(&instance, spec, &Fields::new(), is_sign_in);
        Ok(CredentialForm { entry, exists, credential: spec.name.clone(), kind: spec.kind, fields })
    }

    pub async fn add(&self, name: &str, new: &NewConnection) -> Result<Connection> {
        let _guard = self.edit_lock.lock().await;
        let (entry, spec) = self.draft(name, new, false).await?;
        check_tokens(&spec, &entry.fields)?;
        self.credentials.save(name, entry).await?;
        self.saved(name).await
    }

    pub async fn update(&self, name: &str, update: ConnectionUpdate) -> Result<Connection> {
        let _guard = self.edit_lock.lock().await;
        let instance = self.module(&self.connection(name).await?.module)?.ready().await?;
        let before = self.connection(name).await?;
        let mut entry = before.clone();
        let spec = choose_credential(&instance, entry.credential.as_deref())?;
        if spec.kind == CredentialKind::OAuth2 && update.fields.contains_key(ACCESS_TOKEN) {
            entry.fields.remove(EXPIRES_AT);
        }
        entry.fields = form::merged(entry.fields, &update.fields);
        self.check(&instance, name, spec, &entry.fields, &update.fields, false)?;
        entry.default = update.default.unwrap_or(entry.default);
        check_tokens(spec, &entry.fields)?;
        self.credentials.update(name, &before, &entry).await?;
        self.saved(name).await
    }

    pub async fn delete(&self, name: &str) -> Result<Deleted> {
        let _guard = self.edit_lock.lock().await;
        let found = self.find(name).await?;
        // An entry that the secrets file has too stays, and can still withdraw.
        if let Some(found) = found.as_ref().filter(|found| found.source == Source::Store) {
            self.events.release(&found.module, name).await.map_err(invalid)?;
        }
        if self.credentials.delete(name).await? {
            found.inspect(|found| self.announce(found));
            return Ok(Deleted { remains: self.find(name).await?.is_some() });
        }
        self.connection(name).await?;
        Err(invalid(format!(
            "`{name}` comes from the secrets file or the environment, which lf never changes; \
             remove it there"
        )))
    }

    /// Builds the entry that `new` describes. It may still lack its tokens, and before a sign-in
    /// any field that the provider may give.
    pub(super) async fn draft(
        &self,
        name: &str,
        new: &NewConnection,
        is_sign_in: bool,
    ) -> Result<Draft> {
        let instance = self.module(&new.module)?.ready().await?;
        let existing = self.find_replaceable(name, &new.module).await?;
        let default = new.default.unwrap_or(existing.as_ref().is_some_and(|entry| entry.default));
        let credential = new.credential.clone().or(existing.and_then(|entry| entry.credential));
        let spec = choose_credential(&instance, credential.as_deref())?;
        let fields = form::merged(self.position_args(&instance, name).await, &new.fields);
        self.check(&instance, name, spec, &fields, &new.fields, is_sign_in)?;
        if is_sign_in {
            self.credentials.check_writable(&new.module, name).await?;
        }
        let (module, credential) = (new.module.clone(), Some(spec.name.clone()));
        Ok((Entry { module, credential, default, fields }, spec.clone()))
    }

    /// A connection's values for the `positionArgs`, which outlast a new sign-in. A damaged
    /// connection has none, so that it can be replaced.
    async fn position_args(&self, instance: &Instance, name: &str) -> Fields {
        let declared = &instance.manifest.position_args;
        if declared.is_empty() {
            return Fields::new();
        }
        let Ok(Some(entry)) = self.credentials.connection(name).await else { return Fields::new() };
        let value = |name: &String| Some((name.clone(), field(&entry.fields, name)?.clone()));
        declared.iter().filter_map(|arg| value(&arg.name)).collect()
    }

    /// Saves a connection whose sign-in has finished.
    pub(super) async fn save(&self, name: &str, (entry, spec): Draft) -> Result<Connection> {
        let _guard = self.edit_lock.lock().await;
        let instance = self.module(&entry.module)?.ready().await?;
        let checked = self.check(&instance, name, &spec, &entry.fields, &FormValues::new(), false);
        checked.map_err(|why| EntryError::Rejected(format!("after the sign-in, {why}")))?;
        self.credentials.save(name, entry).await?;
        self.saved(name).await
    }

    pub(super) fn module(&self, name: &str) -> Result<Arc<Module>> {
        find_module(&self.supervisor, name)
    }

    /// Checks an entry's `fields`, into which `answers` have been merged.
    fn check(
        &self,
        instance: &Instance,
        name: &str,
        spec: &CredentialSpec,
        fields: &Fields,
        answers: &FormValues,
        is_sign_in: bool,
    ) -> Result<()> {
        let connector = instance.spec.connector.as_deref();
        let questions = questions(instance, spec, fields, is_sign_in);
        let owner = format!("the credential `{}`", spec.name);
        let unasked = [token_fields(spec), form::connection_extras(connector)].concat();
        form::check_declared(&owner, answers, &questions, &unasked)?;
        form::check_complete(&owner, &questions)?;
        if let Some(connector) = connector {
            self.connectors.validate(connector, name, fields).map_err(invalid)?;
        }
        Ok(())
    }

    /// Describes a connection that has just been written, and announces it.
    async fn saved(&self, name: &str) -> Result<Connection> {
        let connection = self.find(name).await?.ok_or_else(|| unknown(name, &[]))?;
        self.announce(&connection);
        Ok(connection)
    }

    fn announce(&self, changed: &Connection) {
        if let Some(module) = self.supervisor.module(&changed.module) {
            self.events.connection_changed(&module, &changed.name);
        }
    }

    /// Finds a damaged connection too.
    async fn find(&self, name: &str) -> Result<Option<Connection>> {
        Ok(self.credentials.find(name).await?)
    }

    async fn connection(&self, name: &str) -> Result<Entry> {
        match self.credentials.connection(name).await? {
            Some(entry) => Ok(entry),
            None => Err(unknown(name, &self.credentials.list().await?)),
        }
    }

    /// The connection that a new one would replace. Fails if `module` may not use this name.
    async fn find_replaceable(&self, name: &str, module: &str) -> Result<Option<Connection>> {
        let refuse = |why: String| invalid(format!("{why}; choose another with `--name`"));
        match self.find(name).await? {
            Some(entry) if entry.module == module => Ok(Some(entry)),
            Some(other) => Err(refuse(format!("`{name}` is a connection of `{}`", other.module))),
            None => check_name(name).map(|()| None).map_err(|rule| refuse(rule.to_string())),
        }
    }
}

fn choose_credential<'a>(instance: &'a Instance, name: Option<&str>) -> Result<&'a CredentialSpec> {
    let (module, declared) = (&instance.spec.name, &instance.manifest.credentials);
    let names: Vec<_> = declared.iter().map(|spec| spec.name.as_str()).collect();
    let why = match (name, declared.as_slice()) {
        (_, []) => format!("no credential; `lf connect {module}` takes its secret and settings"),
        (None, [only]) => return Ok(only),
        (None, _) => format!("{}; choose one with `--credential`", names.join(", ")),
        (Some(name), _) => match declared.iter().find(|spec| spec.name == name) {
            Some(spec) => return Ok(spec),
            None => format!("no credential `{name}`; {}", suggest::hint(name, &names)),
        },
    };
    Err(invalid(format!("`{module}` declares {why}")))
}

fn token_fields(spec: &CredentialSpec) -> &'static [&'static str] {
    if spec.kind == CredentialKind::OAuth2 { &TOKEN_FIELDS } else { &[] }
}

/// Before a sign-in the credential's own fields are optional, since the provider may give them.
fn questions(
    instance: &Instance,
    spec: &CredentialSpec,
    fields: &Fields,
    is_sign_in: bool,
) -> Vec<FormField> {
    let own = spec.fields.iter().filter(|field| !token_fields(spec).contains(&field.name.as_str()));
    let mut asked = Vec::from_iter(own.map(FormField::from));
    asked.iter_mut().for_each(|question| question.optional |= is_sign_in);
    let connector = form::connection_fields(instance.spec.connector.as_deref());
    for question in connector.chain(form::position_args(&instance.manifest)) {
        // The install's value serves every connection that has none of its own.
        let optional = question.optional || instance.spec.install.contains_key(&question.name);
        if asked.iter().all(|other| other.name != question.name) {
            asked.push(FormField { optional, ..question });
        }
    }
    for question in &mut asked {
        question.source = fields.contains_key(&question.name).then_some(Source::Store);
    }
    asked
}

fn check_tokens(spec: &CredentialSpec, fields: &Fields) -> Result<()> {
    if spec.kind != CredentialKind::OAuth2 {
        return Ok(());
    }
    let is_time = |text: &str| text.parse::<jiff::Timestamp>().is_ok();
    let problem = if !fields.contains_key(ACCESS_TOKEN) && !fields.contains_key(REFRESH_TOKEN) {
        "an OAuth credential needs an `access_token` or a `refresh_token`; give one, or sign in"
    } else if fields.get(EXPIRES_AT).is_some_and(|time| !is_time(time.expose())) {
        "`expires_at` is not a time; write it as 2030-01-31T12:00:00Z"
    } else {
        return Ok(());
    };
    Err(invalid(problem))
}

fn unknown(name: &str, all: &[Connection]) -> EntryError {
    let names: Vec<_> = all.iter().map(|connection| connection.name.as_str()).collect();
    let name = &name[..name.floor_char_boundary(MAX_NAME_LEN)];
    let hint = suggest::hint(name, &names);
    EntryError::NotFound(format!("there is no connection `{name}`; {hint}"))
}
