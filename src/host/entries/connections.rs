//! Adding, amending and deleting a connection, held against what its module declares.

use lf_api::connections::{
    Connection, ConnectionUpdate, CredentialForm, CredentialQuery, Deleted, FormField, FormValues,
    NewConnection, Source,
};
use lf_base::suggest;
use lf_call::credentials::{
    ACCESS_TOKEN, EXPIRES_AT, Fields, MAX_NAME_LEN, REFRESH_TOKEN, check_name,
};
use lf_call::modules::Instance;
use lf_config::Entry;
use lf_protocol::{CredentialKind, CredentialSpec};

use super::{EntryError, form};
use crate::host::Host;

const TOKEN_FIELDS: [&str; 3] = [ACCESS_TOKEN, REFRESH_TOKEN, EXPIRES_AT];

impl Host {
    pub async fn credential_form(
        &self,
        module: &str,
        CredentialQuery { credential, entry }: CredentialQuery,
    ) -> Result<CredentialForm, EntryError> {
        let instance = self.module(module)?.ready().await?;
        let entry = match entry {
            Some(entry) => entry,
            None => choose(&instance, credential.as_deref())?.name.clone(),
        };
        let present = self.replaceable(&entry, module).await?;
        let exists = present.is_some();
        let spec =
            choose(&instance, credential.or(present.and_then(|it| it.credential)).as_deref())?;
        let fields = questions(&instance, spec, &Fields::new());
        Ok(CredentialForm { entry, exists, credential: spec.name.clone(), kind: spec.kind, fields })
    }

    pub async fn add_connection(
        &self,
        name: &str,
        new: &NewConnection,
    ) -> Result<Connection, EntryError> {
        let _turn = self.desk.turn.lock().await;
        let (entry, spec) = self.draft(name, new).await?;
        check_tokens(&spec, &entry.fields)?;
        self.keep_connection(name, entry).await
    }

    pub async fn amend_connection(
        &self,
        name: &str,
        ConnectionUpdate { default, fields: answers }: ConnectionUpdate,
    ) -> Result<Connection, EntryError> {
        let _turn = self.desk.turn.lock().await;
        let instance = self.module(&self.connection(name).await?.module)?.ready().await?;
        let before = self.connection(name).await?;
        let mut entry = before.clone();
        let spec = choose(&instance, entry.credential.as_deref())?;
        if spec.kind == CredentialKind::OAuth2 && answers.contains_key(ACCESS_TOKEN) {
            entry.fields.remove(EXPIRES_AT);
        }
        entry.fields = self.filled(&instance, name, spec, entry.fields, &answers)?;
        entry.default = default.unwrap_or(entry.default);
        check_tokens(spec, &entry.fields)?;
        self.credentials.update(name, &before, &entry).await?;
        self.described(name).await
    }

    pub async fn delete_connection(&self, name: &str) -> Result<Deleted, EntryError> {
        let (credentials, _turn) = (&self.credentials, self.desk.turn.lock().await);
        if credentials.delete(name).await? {
            return Ok(Deleted { remains: credentials.connection(name).await?.is_some() });
        }
        self.connection(name).await?;
        Err(EntryError::Invalid(format!(
            "`{name}` comes from the secrets file or the environment, which lf never changes; \
             remove it there"
        )))
    }

    /// The entry that `new` describes, which may yet lack its tokens.
    pub(super) async fn draft(
        &self,
        name: &str,
        new: &NewConnection,
    ) -> Result<(Entry, CredentialSpec), EntryError> {
        let instance = self.module(&new.module)?.ready().await?;
        let present = self.replaceable(name, &new.module).await?;
        let default = new.default.unwrap_or(present.as_ref().is_some_and(|it| it.default));
        let credential = new.credential.clone().or(present.and_then(|it| it.credential));
        let spec = choose(&instance, credential.as_deref())?;
        let fields = self.filled(&instance, name, spec, Fields::new(), &new.fields)?;
        let (module, credential) = (new.module.clone(), Some(spec.name.clone()));
        Ok((Entry { module, credential, default, fields }, spec.clone()))
    }

    pub(super) async fn keep_connection(
        &self,
        name: &str,
        entry: Entry,
    ) -> Result<Connection, EntryError> {
        self.credentials.save(name, entry).await?;
        self.described(name).await
    }

    fn filled(
        &self,
        instance: &Instance,
        name: &str,
        spec: &CredentialSpec,
        fields: Fields,
        answers: &FormValues,
    ) -> Result<Fields, EntryError> {
        let (fields, connector) =
            (form::merged(fields, answers), instance.spec.connector.as_deref());
        let (questions, owner) =
            (questions(instance, spec, &fields), format!("the credential `{}`", spec.name));
        let unasked = [token_fields(spec), form::connection_extras(connector)].concat();
        form::check_declared(&owner, answers, &questions, &unasked)?;
        form::check_complete(&owner, &questions)?;
        connector
            .map(|it| self.connectors.vet(it, name, &fields))
            .transpose()
            .map_err(EntryError::Invalid)?;
        Ok(fields)
    }

    async fn described(&self, name: &str) -> Result<Connection, EntryError> {
        let all = self.credentials.list().await?;
        all.into_iter().find(|it| it.name == name).ok_or_else(|| unknown(name, &[]))
    }

    async fn connection(&self, name: &str) -> Result<Entry, EntryError> {
        match self.credentials.connection(name).await? {
            Some(entry) => Ok(entry),
            None => Err(unknown(name, &self.credentials.list().await?)),
        }
    }

    /// The connection that a new one of `module` would replace, if it may have this name at all.
    async fn replaceable(&self, name: &str, module: &str) -> Result<Option<Entry>, EntryError> {
        match self.credentials.connection(name).await? {
            Some(Entry { module: other, .. }) if other != module => Err(EntryError::Invalid(
                format!("`{name}` is a connection of `{other}`; choose another with `--name`"),
            )),
            None => match check_name(name) {
                Ok(()) => Ok(None),
                Err(rule) => {
                    Err(EntryError::Invalid(format!("{rule}; choose another with `--name`")))
                }
            },
            present => Ok(present),
        }
    }
}

fn choose<'a>(
    instance: &'a Instance,
    name: Option<&str>,
) -> Result<&'a CredentialSpec, EntryError> {
    let (module, declared) = (&instance.spec.name, &instance.manifest.credentials);
    let names: Vec<_> = declared.iter().map(|it| it.name.as_str()).collect();
    let chosen = match (name, declared.as_slice()) {
        (_, []) => Err(format!(
            "`{module}` declares no credential; `lf connect {module}` takes its secret and settings"
        )),
        (None, [only]) => Ok(only),
        (None, _) => {
            Err(format!("`{module}` declares {}; choose one with `--credential`", names.join(", ")))
        }
        (Some(name), _) => declared.iter().find(|it| it.name == name).ok_or_else(|| {
            format!("`{module}` declares no credential `{name}`; {}", suggest::hint(name, &names))
        }),
    };
    chosen.map_err(EntryError::Invalid)
}

fn token_fields(spec: &CredentialSpec) -> &'static [&'static str] {
    if spec.kind == CredentialKind::OAuth2 { &TOKEN_FIELDS } else { &[] }
}

fn questions(instance: &Instance, spec: &CredentialSpec, fields: &Fields) -> Vec<FormField> {
    let own = spec.fields.iter().filter(|it| !token_fields(spec).contains(&it.name.as_str()));
    let mut asked = Vec::from_iter(own.map(FormField::from));
    for question in form::connection_fields(instance.spec.connector.as_deref()) {
        // The install's value serves every connection that has none of its own.
        let optional = question.optional || instance.spec.install.contains_key(&question.name);
        if asked.iter().all(|it| it.name != question.name) {
            asked.push(FormField { optional, ..question });
        }
    }
    asked
        .iter_mut()
        .for_each(|it| it.source = fields.contains_key(&it.name).then_some(Source::Store));
    asked
}

fn check_tokens(spec: &CredentialSpec, fields: &Fields) -> Result<(), EntryError> {
    let is_time = |text: &str| text.parse::<jiff::Timestamp>().is_ok();
    let flaw = if spec.kind != CredentialKind::OAuth2 {
        return Ok(());
    } else if !fields.contains_key(ACCESS_TOKEN) && !fields.contains_key(REFRESH_TOKEN) {
        "an OAuth credential needs an `access_token` or a `refresh_token`; give one, or sign in"
    } else if fields.get(EXPIRES_AT).is_some_and(|it| !is_time(it.expose())) {
        "`expires_at` is not a time; write it as 2030-01-31T12:00:00Z"
    } else {
        return Ok(());
    };
    Err(EntryError::Invalid(flaw.into()))
}

fn unknown(name: &str, all: &[Connection]) -> EntryError {
    let names: Vec<_> = all.iter().map(|it| it.name.as_str()).collect();
    let name = &name[..name.floor_char_boundary(MAX_NAME_LEN)];
    EntryError::NotFound(format!(
        "there is no connection `{name}`; {}",
        suggest::hint(name, &names)
    ))
}
