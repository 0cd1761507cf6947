//! What a handler knows of its call, beside the params.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use lf_protocol::methods::{ActionContext, Fields, FileRef, Method};
use lf_protocol::slots::{CallModel, CostLine, ModelAnswer, OcrText, ReadOcr};
use lf_protocol::{CredentialKind, CredentialSpec, Manifest, NO_SCOPE, Request};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::decode::decode;
use crate::door::{Door, Doors, no_host};
use crate::extras::{Credential, Extras};
use crate::host::Host;
use crate::offers::Offers;
use crate::push::Push;
use crate::{Browser, Error, Kv, Permit, Result, download};

const TOKEN_FIELDS: [&str; 3] = ["access_token", "refresh_token", "expires_at"];

/// The context of one call. Cloning it is cheap.
#[derive(Clone)]
pub struct Ctx(pub(crate) Arc<Call>);

/// What every call of one service shares.
pub(crate) struct Shared {
    credentials: Vec<CredentialSpec>,
    doors: Doors,
    kv: Kv,
    emit: Push,
    wake: Push,
    arrive: Push,
    pub offers: Arc<Offers>,
}

impl Shared {
    pub fn new(manifest: &Manifest, host: Arc<dyn Host>) -> Self {
        let name = manifest.adapter_type.clone().or(manifest.name.clone());
        let doors = Doors::new(name.unwrap_or_default(), host);
        Self {
            credentials: manifest.credentials.clone(),
            kv: Kv::from_environment(&doors),
            emit: Push { door: doors.of_host("emit"), list: "events" },
            wake: Push { door: doors.of_host("wake"), list: "keys" },
            arrive: Push { door: doors.of_host("wake"), list: "arrivals" },
            offers: Arc::default(),
            doors,
        }
    }
}

pub(crate) struct Call {
    method: String,
    settings: Fields,
    credential: Option<Credential>,
    team: Option<String>,
    cache_scope_id: Option<String>,
    inbound: Option<Inbound>,
    host_release: Option<String>,
    shared: Arc<Shared>,
    limits: Option<Arc<Door>>,
    extras: Extras,
    pub extracted_context: Fields,
    pub connection: Fields,
    pub action: ActionContext,
}

#[derive(Deserialize)]
struct HostLimits {
    url: String,
    ticket: String,
}

#[derive(Deserialize)]
struct Inbound {
    url: String,
}

impl Call {
    pub fn new(
        request: &Request,
        team: Option<&str>,
        shared: &Arc<Shared>,
        extras: Extras,
    ) -> Result<Self> {
        let settings = request.settings.map(|raw| decode(Some("settings"), raw));
        let credential = request.credential.map(|raw| decode(Some("credential"), raw));
        let limits = request.host_limits.map(|raw| decode(Some("hostLimits"), raw));
        let to_door = |HostLimits { url, ticket }| Arc::new(shared.doors.at("limits", url, ticket));
        let scope = request.cache_scope_id.as_deref().filter(|scope| *scope != NO_SCOPE);
        Ok(Self {
            method: request.method.to_string(),
            settings: settings.transpose()?.unwrap_or_default(),
            credential: credential.transpose()?,
            team: team.map(String::from),
            cache_scope_id: scope.map(String::from),
            inbound: request.inbound.map(|raw| decode(Some("inbound"), raw)).transpose()?,
            host_release: request.host_release.map(String::from),
            shared: Arc::clone(shared),
            limits: limits.transpose()?.map(to_door),
            extras,
            extracted_context: Fields::new(),
            connection: Fields::new(),
            action: ActionContext::default(),
        })
    }
}

impl Ctx {
    /// The install's settings, by name.
    pub fn settings(&self) -> &Fields {
        &self.0.settings
    }

    /// Who the call acts as at the provider, with any [updates](Self::update_credential) so far.
    pub fn credential(&self) -> Option<Credential> {
        self.0.credential.clone().map(|sent| self.0.extras.updated(sent))
    }

    /// Has the host keep new values for fields of the call's credential, however the call ends.
    /// It fails, and changes nothing, if the call carries none or a field is not declared.
    pub fn update_credential(
        &self,
        fields: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<()> {
        let refusal = |problem: &str| {
            Error::failed(format!("cannot update the credential: {problem}")).retryable(false)
        };
        let Some(Credential { name, .. }) = &self.0.credential else {
            return Err(refusal("the call carries none"));
        };
        let spec = self.0.shared.credentials.iter().find(|spec| spec.name == *name);
        let fields: BTreeMap<String, String> =
            fields.into_iter().map(|(field, value)| (field.into(), value.into())).collect();
        let is_declared = |field: &str| spec.is_some_and(|spec| declares(spec, field));
        if let Some(field) = fields.keys().find(|field| !is_declared(field)) {
            return Err(refusal(&format!("{name:?} declares no field {field:?}")));
        }
        if !fields.is_empty() {
            self.0.extras.update_credential(Credential { name: name.clone(), fields });
        }
        Ok(())
    }

    /// Adds to what the call has spent on a paid service, however it ends.
    pub fn charge(&self, microdollars: u64, label: impl Into<String>) {
        self.0.extras.charge(microdollars, label.into());
    }

    /// Takes what has been charged so far off the answer, for a method whose result has a `cost` of
    /// its own, such as `judge.arbitrate`. Left in both places, it could be counted twice.
    pub fn take_cost(&self) -> Vec<CostLine> {
        self.0.extras.take_cost()
    }

    /// Asks the host to send no call as this credential, or install, for `delay` after the answer,
    /// however the call ends. The longest request counts.
    pub fn retry_after(&self, delay: Duration) {
        self.0.extras.retry_after(delay);
    }

    /// The team whose install is calling. The caller states it, and nothing verifies it.
    pub fn team(&self) -> Option<&str> {
        self.0.team.as_deref()
    }

    /// An opaque name to scope a cache by; `None` outside a run.
    pub fn cache_scope_id(&self) -> Option<&str> {
        self.0.cache_scope_id.as_deref()
    }

    /// The URL at which the install's webhooks arrive, if the manifest declares `inbound`.
    pub fn inbound_url(&self) -> Option<&str> {
        self.0.inbound.as_ref().map(|inbound| &*inbound.url)
    }

    /// In a core module, the host's own version.
    pub fn host_release(&self) -> Option<&str> {
        self.0.host_release.as_deref()
    }

    /// In a plugin, the fields that the caller has extracted so far. Empty elsewhere.
    pub fn extracted_context(&self) -> &Fields {
        &self.0.extracted_context
    }

    /// In an action, the connection's fields. Empty elsewhere.
    pub fn connection(&self) -> &Fields {
        &self.0.connection
    }

    /// In an action, what is known of the attempt, such as whether it is a dry run.
    pub fn action(&self) -> &ActionContext {
        &self.0.action
    }

    /// The system's time, or in a test the time of the test's clock.
    pub fn now(&self) -> SystemTime {
        self.0.shared.doors.host.now()
    }

    /// The install's own state, which outlives this process.
    pub fn kv(&self) -> &Kv {
        &self.0.shared.kv
    }

    /// Whether there is a host for [`arrive`](Self::arrive), [`emit`](Self::emit) and
    /// [`wake`](Self::wake). If not, they fail with the code `host_unavailable`.
    pub fn has_host(&self) -> bool {
        self.0.shared.emit.door.is_some()
    }

    /// Reports [arrivals](crate::methods::Arrival) on listenable edges, and gives their number.
    /// Commit the change first. `using` names the connection that they belong to, which a module
    /// with several connections must give.
    ///
    /// Arrivals are resent as [`emit`](Self::emit) resends events, and the host drops the repeats.
    pub async fn arrive(&self, arrivals: &[impl Serialize], using: Option<&str>) -> Result<u64> {
        self.0.shared.arrive.send(arrivals, using).await
    }

    /// Announces [events](crate::methods::Event), and gives the number of receipts: one for each
    /// listen that selects an event. It works after the call has answered too.
    ///
    /// A batch that meets a 5xx or a broken connection is sent again for up to 30 s, so an event
    /// without an `idempotency_key` may be delivered twice.
    pub async fn emit(&self, events: &[impl Serialize]) -> Result<u64> {
        self.0.shared.emit.send(events, None).await
    }

    /// As [`emit`](Self::emit), for events that belong to the connection `using`.
    pub async fn emit_as(&self, events: &[impl Serialize], using: &str) -> Result<u64> {
        self.0.shared.emit.send(events, Some(using)).await
    }

    /// Has the host resolve the awaits on these correlation keys again, and gives the number of
    /// keys queued. Commit the change before waking. Keys are resent as [`emit`](Self::emit)
    /// resends events.
    pub async fn wake(&self, keys: &[impl AsRef<str>]) -> Result<u64> {
        let keys: Vec<_> = keys.iter().map(AsRef::as_ref).collect();
        self.0.shared.wake.send(&keys, None).await
    }

    /// Has a host that caches plugins' answers forget those of `plugin`: all of them, or only the
    /// answer for `args`.
    pub async fn invalidate_plugin(&self, plugin: &str, args: Option<&Fields>) -> Result<()> {
        let door = self.0.shared.doors.of_host("plugins");
        let door = door.ok_or_else(|| no_host("invalidate a plugin at"))?;
        let params = match args {
            Some(args) => json!({"plugin": plugin, "args": args}),
            None => json!({"plugin": plugin}),
        };
        door.post(&json!({"method": "plugins.invalidate", "params": params})).await.map(drop)
    }

    /// The bytes of a file that the call was given. The file's `url` works only during the call.
    pub async fn read_file(&self, file: &FileRef) -> Result<Vec<u8>> {
        download::read(file).await
    }

    /// Streams a file that the call was given to `path`, and returns its size. `path` is
    /// replaced only once the whole file has arrived.
    pub async fn save_file(&self, file: &FileRef, path: impl AsRef<Path>) -> Result<u64> {
        download::save(file, path.as_ref()).await
    }

    /// A URL for `resolveFileRef` to answer, at which the host can get these bytes: once, within a
    /// minute.
    pub fn offer_bytes(&self, bytes: impl Into<Bytes>) -> Result<String> {
        self.0.shared.offers.add_bytes(bytes.into())
    }

    /// Like [`offer_bytes`](Self::offer_bytes), for the file at `path`, which is streamed. The file
    /// is opened before this returns, so it may be deleted at once.
    pub fn offer_file(&self, path: impl AsRef<Path>) -> Result<String> {
        self.0.shared.offers.add_file(path.as_ref())
    }

    /// Asks the host's models, and adds the cost to this call's answer. The manifest must declare
    /// `host_models`. It waits as long as the host does, and never asks twice.
    pub async fn models(&self, call: CallModel) -> Result<ModelAnswer> {
        self.ask_slot("models", &call).await
    }

    /// Has the host read the text of an image or a scanned PDF, and adds the cost to this call's
    /// answer. The codes `ocr_slot_empty` and `unsupported_type` say that it cannot.
    pub async fn ocr(&self, read: ReadOcr) -> Result<OcrText> {
        self.ask_slot("ocr", &read).await
    }

    async fn ask_slot<M: Method>(&self, name: &'static str, params: &M) -> Result<M::Output> {
        let door = self.0.shared.doors.of_host(name);
        let door = door.ok_or_else(|| no_host(&format!("ask for {name}")))?;
        let reply = door.send(params).await?;
        self.0.extras.charge_from_json(&reply.body);
        door.read(&door.check(reply)?)
    }

    /// The host's browser.
    pub fn browser(&self) -> Browser {
        let cache_scope_id = self.cache_scope_id().unwrap_or(NO_SCOPE).into();
        let doors = self.0.shared.doors.clone();
        Browser { doors, extras: self.0.extras.clone(), cache_scope_id }
    }

    /// Waits until the manifest's `limits` allow one more request to the provider. A module that
    /// declares `host_limits` takes one before every such request.
    pub async fn permit(&self) -> Result<Permit> {
        Permit::acquire(self.0.limits.as_ref()).await
    }

    /// Writes `<method>: <message>` to the module's log, as one line: line breaks are escaped.
    pub fn log(&self, message: impl Display) {
        let message = message.to_string().replace('\r', "\\r").replace('\n', "\\n");
        self.0.shared.doors.host.log(format!("{}: {message}", self.0.method));
    }
}

fn declares(spec: &CredentialSpec, field: &str) -> bool {
    spec.fields.iter().any(|declared| declared.name == field)
        || (spec.kind == CredentialKind::OAuth2 && TOKEN_FIELDS.contains(&field))
}
