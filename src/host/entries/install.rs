//! A module's install: its secret, its settings, its webhook secret and its OAuth app.

use std::sync::Arc;

use anyhow::anyhow;
use http::HeaderName;
use lf_api::connections::{Connected, FormField, FormValues, InstallForm, InstallRequest};
use lf_api::status::State;
use lf_base::{Mask, Secret};
use lf_call::credentials::Fields;
use lf_call::dispatch::ReadManifest;
use lf_call::modules::{Handshake, Module};
use lf_config::{ModuleSpec, SlotBackend, Source};
use lf_features::events::signature;
use lf_http::Endpoint;
use lf_protocol::{Kind, Manifest, SecretIssuer, Slot, TEAM_HEADER, display_duration};

use super::{EntryError, form};
use crate::host::{CommandError, Host};

const WEBHOOK_SECRET: &str = "webhook_secret";

/// Fields that mean something to `lf`, and are taken though nobody is asked for them.
const UNASKED: [&str; 7] = [
    "base_url_override",
    "oauth_authorize_url",
    "oauth_token_url",
    "outgoing_audience",
    "outgoing_auth",
    "outgoing_header",
    "outgoing_token",
];

impl Host {
    pub async fn install_form(&self, name: &str) -> Result<InstallForm, EntryError> {
        let module = self.connectable(name)?;
        let stored = self.credentials.install(name).await?;
        let ready = module.ready().await;
        let fields =
            questions(&module.spec(), ready.as_ref().ok().map(|it| &*it.manifest), &stored);
        Ok(InstallForm { fields, unread: ready.err().map(|error| error.to_string()) })
    }

    /// The form as it is once the module has been reached with `offer`.
    pub async fn probe_install(
        self: &Arc<Self>,
        name: String,
        offer: InstallRequest,
    ) -> Result<InstallForm, EntryError> {
        let host = Arc::clone(self);
        to_its_end(async move { host.try_probe(&name, offer).await }).await
    }

    /// Merges `offer` into the stored install, and returns when the module goes by the result.
    pub async fn connect(
        self: &Arc<Self>,
        name: String,
        offer: InstallRequest,
    ) -> Result<Connected, EntryError> {
        let host = Arc::clone(self);
        to_its_end(async move { host.try_connect(&name, offer).await }).await
    }

    async fn try_probe(
        &self,
        name: &str,
        offer: InstallRequest,
    ) -> Result<InstallForm, EntryError> {
        let (module, _turn) = (self.connectable(name)?, self.desk.turn.lock().await);
        let manifest = self.manifest_with(&module, &offer.fields).await?;
        let fields = form::merged(self.credentials.install(name).await?, &offer.fields);
        Ok(InstallForm {
            fields: questions(&module.spec(), Some(&manifest), &fields),
            unread: None,
        })
    }

    async fn try_connect(
        &self,
        name: &str,
        offer: InstallRequest,
    ) -> Result<Connected, EntryError> {
        let (module, _turn) = (self.connectable(name)?, self.desk.turn.lock().await);
        let (spec, answers) = (module.spec(), offer.fields);
        let manifest = self.manifest_with(&module, &answers).await?;
        let stored = self.credentials.install(name).await?;
        let mut fields = form::merged(stored.clone(), &answers);

        let (questions, owner) = (questions(&spec, Some(&manifest), &fields), format!("`{name}`"));
        // A core module declares no settings, and takes its whole install for them.
        if manifest.kind() != Kind::Core {
            // A stored field that is no longer declared can still be removed.
            let mut added = answers.clone();
            added.retain(|field, _| fields.contains_key(field) || !stored.contains_key(field));
            let unasked = [&UNASKED, form::connection_extras(spec.connector.as_deref())].concat();
            form::check_declared(&owner, &added, &questions, &unasked)?;
        }
        form::check_complete(&owner, &questions)?;
        if let Some(connector) = &spec.connector {
            let entry = spec.install_entry.as_deref().unwrap_or(name);
            self.connectors.vet(connector, entry, &fields).map_err(EntryError::Invalid)?;
        }
        let key_field = webhook_key_field(&spec, &manifest);
        if let Some(field) = key_field
            && answers.contains_key(field)
            && fields.get(field).is_some_and(|key| !signature::is_usable(key))
        {
            return Err(EntryError::Invalid(format!(
                "`{field}` is blank or a placeholder, so it would verify nothing; give the real key"
            )));
        }
        let wanted =
            questions.iter().find(|it| Some(&*it.name) == key_field && it.source.is_none());
        let generated = wanted.map(|question| (question.name.clone(), Secret::random()));
        fields.extend(generated.clone());

        let connected = Connected {
            fields: fields.keys().cloned().collect(),
            shadowed: answers
                .into_keys()
                .filter(|field| spec.install_field(field).is_some())
                .collect(),
            webhook_secret: generated.map(|(_, secret)| secret.expose().into()),
        };
        self.replace_install(&module, stored, fields).await?;
        Ok(connected)
    }

    fn connectable(&self, name: &str) -> Result<Arc<Module>, EntryError> {
        if self.project.core.get(&Slot::Store).and_then(SlotBackend::installed) == Some(name) {
            return Err(EntryError::Invalid(format!(
                "`{name}` is the store, which cannot hold its own install; use the secrets file"
            )));
        }
        Ok(self.startable(name)?)
    }

    /// A remote module is asked with `answers`, and nothing is kept. A started module has no say
    /// in its secret and cannot run without one, so that alone is kept if it is wanting.
    async fn manifest_with(
        &self,
        module: &Module,
        answers: &FormValues,
    ) -> Result<Manifest, EntryError> {
        let (spec, name) = (module.spec(), module.name());
        let stored = self.credentials.install(name).await?;
        let fields = form::merged(stored.clone(), answers);
        form::check_complete(&format!("`{name}`"), &questions(&spec, None, &fields))?;
        let offered = spec.with_stored(&fields).map_err(|why| unusable(name, &why.to_string()))?;
        if let Source::Remote { address, ca } = &spec.source {
            let mask = Mask::new(offered.install.values());
            let greet = async {
                let endpoint = Endpoint::new(address.clone(), ca.as_deref())?
                    .with_outgoing(offered.outgoing()?)?;
                endpoint.hide_tokens_in(&mask);
                self.greet(endpoint, &offered, &mask).await
            };
            return greet.await.map_err(|error| {
                let why = format!("module `{name}` {error:#}; nothing was kept");
                EntryError::Rejected(mask.text(&why).into())
            });
        }
        if module.ready().await.is_err() {
            let mut needed = answers.clone();
            needed.retain(|it, _| spec.auth_field() == Some(it) || UNASKED.contains(&it.as_str()));
            if !needed.is_empty() {
                self.replace_install(module, stored.clone(), form::merged(stored, &needed)).await?;
            }
        }
        Ok(Manifest::clone(&module.ready().await?.manifest))
    }

    async fn greet(
        &self,
        endpoint: Endpoint,
        spec: &ModuleSpec,
        mask: &Mask,
    ) -> anyhow::Result<Manifest> {
        let team = self.host_info.team.clone();
        let mut endpoint = endpoint.with_header(HeaderName::from_static(TEAM_HEADER), team);
        if let Some(auth) = &spec.auth {
            endpoint = endpoint.with_auth(auth)?;
        }
        let limit = spec.timeouts.start;
        let late = |_| anyhow!("did not answer within {} (startTimeout)", display_duration(limit));
        tokio::time::timeout(limit, ReadManifest.greet(spec, &endpoint, mask))
            .await
            .map_err(late)?
    }

    /// Keeps `new` and restarts the module on it. If that fails, `old` is put back.
    async fn replace_install(
        &self,
        module: &Module,
        old: Fields,
        new: Fields,
    ) -> Result<(), EntryError> {
        let (credentials, name, state) = (&self.credentials, module.name(), module.view().state);
        if old == new && state == State::Ready {
            return Ok(());
        }
        credentials.save_install(name, new).await?;
        if matches!(state, State::Stopping | State::Stopped | State::Idle) {
            return Ok(());
        }
        let Err(error) = module.restart().await else { return Ok(()) };
        credentials.save_install(name, old).await?;
        if state == State::Ready {
            // Without `overlap` the old copy has gone.
            let _ = module.start().await;
        }
        Err(EntryError::Rejected(format!("nothing was kept, because {error}")))
    }
}

/// A caller that hangs up must not keep an old install from being put back.
async fn to_its_end<T: Send + 'static>(
    change: impl Future<Output = Result<T, EntryError>> + Send + 'static,
) -> Result<T, EntryError> {
    tokio::spawn(change).await.map_err(|_| CommandError::Closing)?
}

fn questions(spec: &ModuleSpec, manifest: Option<&Manifest>, stored: &Fields) -> Vec<FormField> {
    let auth = spec.auth_field().map(|field| FormField::secret(field, "The module's secret"));
    let mut questions = Vec::from_iter(auth);
    for question in manifest.map(|it| declared(spec, it)).unwrap_or_default() {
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

fn declared(spec: &ModuleSpec, manifest: &Manifest) -> Vec<FormField> {
    let mut questions: Vec<_> = manifest.settings.iter().map(FormField::from).collect();
    // Where there is no credential, the install is the connection.
    questions.extend(form::connection_fields(
        spec.connector.as_deref().filter(|_| manifest.credentials.is_empty()),
    ));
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

/// The field that holds the key that webhooks are signed with, if the installer sets that key.
fn webhook_key_field<'a>(spec: &'a ModuleSpec, manifest: &Manifest) -> Option<&'a str> {
    match &manifest.inbound {
        Some(it) => (it.secret_issued_by == SecretIssuer::Installer).then_some(WEBHOOK_SECRET),
        None => spec.webhook.as_ref().map(|webhook| webhook.secret_field.as_str()),
    }
}

fn unusable(module: &str, why: &str) -> EntryError {
    EntryError::Invalid(format!("module `{module}` {why}"))
}
