//! A module's install: its secret, its settings, its webhook secret and its OAuth app.

use std::sync::Arc;

use anyhow::anyhow;
use http::{HeaderName, HeaderValue};
use lf_api::connections::{Connected, FormField, FormValues, InstallForm, InstallRequest};
use lf_api::status::State;
use lf_base::{Mask, Secret};
use lf_call::credentials::{Credentials, Fields};
use lf_call::modules::{Module, Supervisor, read_manifest};
use lf_config::{ModuleSpec, Project, Source};
use lf_http::Endpoint;
use lf_protocol::{Kind, Manifest, SecretIssuer, Slot, TEAM_HEADER, display_duration};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::form::{self, EntryError, Result, find_module, invalid};
use crate::connectors::Connectors;
use crate::webhooks::signature;

const WEBHOOK_SECRET: &str = "webhook_secret";

/// Fields that `lf` itself reads. They are accepted, though the form does not ask for them.
const HIDDEN_FIELDS: [&str; 7] = [
    "base_url_override",
    "oauth_authorize_url",
    "oauth_token_url",
    "outgoing_audience",
    "outgoing_auth",
    "outgoing_header",
    "outgoing_token",
];

pub struct InstallEditor {
    credentials: Arc<Credentials>,
    supervisor: Arc<Supervisor>,
    connectors: Arc<Connectors>,
    /// An edit reads an entry and writes it back, so edits run one at a time.
    edit_lock: Arc<Mutex<()>>,
    /// The module that fills the store slot, unless the store runs in process.
    store_module: Option<String>,
    secrets_module: Option<String>,
    team: HeaderValue,
    shutdown: CancellationToken,
}

impl InstallEditor {
    pub fn new(
        project: &Project,
        credentials: Arc<Credentials>,
        supervisor: Arc<Supervisor>,
        connectors: Arc<Connectors>,
        edit_lock: Arc<Mutex<()>>,
        team: HeaderValue,
        shutdown: CancellationToken,
    ) -> Arc<Self> {
        let filling = |slot| project.core.get(&slot)?.installed().map(str::to_owned);
        Arc::new(Self {
            credentials,
            supervisor,
            connectors,
            edit_lock,
            store_module: filling(Slot::Store),
            secrets_module: filling(Slot::Secrets),
            team,
            shutdown,
        })
    }

    pub async fn form(&self, name: &str) -> Result<InstallForm> {
        let module = self.connectable(name)?;
        let stored = self.stored(name).await?;
        let ready = module.ready().await;
        let manifest = ready.as_ref().ok().map(|instance| &*instance.manifest);
        let fields = questions(&module.spec(), manifest, &stored);
        Ok(InstallForm { fields, unread: ready.err().map(|error| error.to_string()) })
    }

    /// Reaches the module with the values in `request`, and returns its manifest's form.
    pub async fn probe(
        self: &Arc<Self>,
        name: String,
        request: InstallRequest,
    ) -> Result<InstallForm> {
        let editor = Arc::clone(self);
        // A task, so that a caller who hangs up cannot interrupt a rollback.
        let probe = tokio::spawn(async move {
            let (module, _guard) = (editor.connectable(&name)?, editor.edit_lock.lock().await);
            let manifest = editor.manifest_with(&module, &request.fields).await?;
            let fields = form::merged(editor.stored(&name).await?, &request.fields);
            let fields = questions(&module.spec(), Some(&manifest), &fields);
            Ok(InstallForm { fields, unread: None })
        });
        probe.await.map_err(|_| EntryError::ShuttingDown)?
    }

    /// Merges `request` into the stored install, and returns once the module uses the result.
    pub async fn connect(
        self: &Arc<Self>,
        name: String,
        request: InstallRequest,
    ) -> Result<Connected> {
        let editor = Arc::clone(self);
        // A task, so that a caller who hangs up cannot interrupt a rollback.
        let change = tokio::spawn(async move { editor.try_connect(&name, request.fields).await });
        change.await.map_err(|_| EntryError::ShuttingDown)?
    }

    async fn try_connect(&self, name: &str, answers: FormValues) -> Result<Connected> {
        let (module, _guard) = (self.connectable(name)?, self.edit_lock.lock().await);
        let spec = module.spec();
        let manifest = self.manifest_with(&module, &answers).await?;
        let stored = self.stored(name).await?;
        let mut fields = form::merged(stored.clone(), &answers);

        let (questions, owner) = (questions(&spec, Some(&manifest), &fields), format!("`{name}`"));
        // A core module takes its whole install for its settings, declared or not.
        if manifest.kind() != Kind::Core {
            // A stored field that is no longer declared can still be removed.
            let mut added = answers.clone();
            added.retain(|field, _| fields.contains_key(field) || !stored.contains_key(field));
            refuse_position_args(name, &manifest, &added, &questions)?;
            let unasked =
                [&HIDDEN_FIELDS, form::connection_extras(spec.connector.as_deref())].concat();
            form::check_declared(&owner, &added, &questions, &unasked)?;
        }
        form::check_complete(&owner, &questions)?;
        if let Some(connector) = &spec.connector {
            let entry = spec.install_name();
            self.connectors.validate(connector, entry, &fields).map_err(invalid)?;
        }
        let fill = |field| fill_webhook_key(field, &answers, &questions, &mut fields);
        let generated = webhook_key_field(&spec, &manifest).map_or(Ok(None), fill)?;

        let shadowed = answers.into_keys().filter(|field| spec.install_field(field).is_some());
        let connected = Connected {
            fields: fields.keys().cloned().collect(),
            shadowed: shadowed.collect(),
            webhook_secret: generated.map(|secret| secret.expose().into()),
        };
        self.replace_install(&module, fields).await?;
        Ok(connected)
    }

    /// The fields that an edit starts from. An install that cannot be read is replaced whole.
    async fn stored(&self, name: &str) -> Result<Fields> {
        Ok(self.credentials.readable_install(name).await?.unwrap_or_default())
    }

    fn connectable(&self, name: &str) -> Result<Arc<Module>> {
        if self.store_module.as_deref() == Some(name) {
            return Err(invalid(format!(
                "`{name}` is the store, which cannot hold its own install; use the secrets file"
            )));
        }
        if self.secrets_module.as_deref() == Some(name) {
            return Err(invalid(format!(
                "`{name}` keeps the secrets, and cannot hold its own install; use the secrets file"
            )));
        }
        if self.shutdown.is_cancelled() {
            return Err(EntryError::ShuttingDown);
        }
        find_module(&self.supervisor, name)
    }

    /// Reads the module's manifest. A remote module is asked with `answers`, and nothing is saved.
    /// A local module cannot start without its secret, nor a core module without the settings that
    /// its file declares, so those alone are saved if it is not ready.
    async fn manifest_with(&self, module: &Module, answers: &FormValues) -> Result<Manifest> {
        let (spec, name) = (module.spec(), module.name());
        let stored = self.stored(name).await?;
        let fields = form::merged(stored.clone(), answers);
        form::check_complete(&format!("`{name}`"), &questions(&spec, None, &fields))?;
        let refused = |error| invalid(format!("module `{name}` {error:#}"));
        let offered = spec.with_stored(&fields).map_err(refused)?;
        if let Source::Remote { address, ca } = &spec.source {
            let mask = Mask::new(offered.install.values());
            let handshake = async {
                let mut endpoint = Endpoint::new(address.clone(), ca.as_deref())?
                    .with_outgoing(offered.outgoing()?)?
                    .with_header(HeaderName::from_static(TEAM_HEADER), self.team.clone());
                endpoint.hide_tokens_in(&mask);
                if let Some(auth) = &offered.auth {
                    endpoint = endpoint.with_auth(auth)?;
                }
                let limit = offered.timeouts.start;
                timeout(limit, read_manifest(&offered, &endpoint, &mask)).await.map_err(|_| {
                    anyhow!("did not answer within {} (startTimeout)", display_duration(limit))
                })?
            };
            return handshake.await.map_err(|error| {
                let why = format!("module `{name}` {error:#}; nothing was kept");
                EntryError::Rejected(mask.text(&why).into())
            });
        }
        if module.ready().await.is_err() {
            let mut needed = answers.clone();
            needed.retain(|key, _| {
                spec.auth_field() == Some(key)
                    || HIDDEN_FIELDS.contains(&key.as_str())
                    || spec.declared_settings.iter().any(|setting| setting.name == *key)
            });
            if !needed.is_empty() || self.credentials.readable_install(name).await?.is_none() {
                self.replace_install(module, form::merged(stored, &needed)).await?;
            }
        }
        Ok(Manifest::clone(&module.ready().await?.manifest))
    }

    /// Saves `new` and restarts the module on it. If that fails, the old install is put back.
    async fn replace_install(&self, module: &Module, new: Fields) -> Result<()> {
        let (credentials, name, state) = (&self.credentials, module.name(), module.view().state);
        if state == State::Ready && credentials.readable_install(name).await?.as_ref() == Some(&new)
        {
            return Ok(());
        }
        let old = credentials.save_install(name, new).await?;
        let Err(error) = module.refresh().await else { return Ok(()) };
        credentials.restore_install(name, old).await?;
        if state == State::Ready {
            // Without `overlap` the old instance has already stopped.
            let _ = module.retry().await;
        }
        Err(EntryError::Rejected(format!("nothing was kept, because {error}")))
    }
}

/// Refuses a value that only a connection may hold.
fn refuse_position_args(
    module: &str,
    manifest: &Manifest,
    answers: &FormValues,
    questions: &[FormField],
) -> Result<()> {
    let mut names = manifest.position_args.iter().map(|arg| &arg.name);
    let is_asked = |name: &String| questions.iter().any(|asked| asked.name == *name);
    match names.find(|name| answers.contains_key(*name) && !is_asked(name)) {
        Some(name) => Err(invalid(format!(
            "`{name}` belongs to a connection; give it to `lf credential add {module}`, or to \
             `lf credential update`"
        ))),
        None => Ok(()),
    }
}

fn questions(spec: &ModuleSpec, manifest: Option<&Manifest>, stored: &Fields) -> Vec<FormField> {
    let auth = spec.auth_field().map(|field| FormField::secret(field, "The module's secret"));
    let mut questions = Vec::from_iter(auth);
    let declared = manifest.map(|manifest| declared_fields(spec, manifest)).unwrap_or_default();
    for question in spec.declared_settings.iter().map(FormField::from).chain(declared) {
        if questions.iter().all(|asked| asked.name != question.name) {
            questions.push(question);
        }
    }
    for FormField { name, source, .. } in &mut questions {
        let in_store = stored.contains_key(name).then_some(lf_api::connections::Source::Store);
        *source = spec.install_field(name).map(|_| lf_api::connections::Source::File).or(in_store);
    }
    questions
}

fn declared_fields(spec: &ModuleSpec, manifest: &Manifest) -> Vec<FormField> {
    let mut questions: Vec<_> = manifest.settings.iter().map(FormField::from).collect();
    // Where there is no credential, the install is the connection.
    let connector = spec.connector.as_deref().filter(|_| manifest.credentials.is_empty());
    questions.extend(form::connection_fields(connector));
    questions.extend(form::position_args(manifest).filter(|_| manifest.credentials.is_empty()));
    if let Some(field) = webhook_key_field(spec, manifest) {
        let label = "The webhook signing secret, generated if there is none";
        questions.push(FormField::secret(field, label).optional());
    }
    if manifest.credentials.iter().any(|credential| credential.oauth2.is_some()) {
        let id = FormField::secret("client_id", "The OAuth app's client id").optional();
        questions.push(FormField { secret: false, ..id });
        questions.push(FormField::secret("client_secret", "The OAuth app's secret").optional());
    }
    questions
}

/// Checks a webhook key that was given. If none is set anywhere, generates one and returns it.
fn fill_webhook_key(
    field: &str,
    answers: &FormValues,
    questions: &[FormField],
    fields: &mut Fields,
) -> Result<Option<Secret>> {
    let given = fields.get(field).filter(|_| answers.contains_key(field));
    if given.is_some_and(|key| !signature::is_usable(key)) {
        return Err(invalid(format!(
            "`{field}` is blank or a placeholder, so it would verify nothing; give the real key"
        )));
    }
    let is_unset = questions.iter().any(|asked| asked.name == field && asked.source.is_none());
    let generated = is_unset.then(Secret::random);
    fields.extend(generated.clone().map(|key| (field.to_owned(), key)));
    Ok(generated)
}

/// The field that holds the key that webhooks are signed with, if the installer sets that key.
fn webhook_key_field<'a>(spec: &'a ModuleSpec, manifest: &Manifest) -> Option<&'a str> {
    match &manifest.inbound {
        Some(inbound) => {
            (inbound.secret_issued_by == SecretIssuer::Installer).then_some(WEBHOOK_SECRET)
        }
        None => spec.webhook.as_ref().map(|webhook| webhook.secret_field.as_str()),
    }
}
