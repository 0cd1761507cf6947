//! What a handler knows of its call, beside the params.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use lf_protocol::methods::{ActionContext, Fields};
use lf_protocol::slots::CostLine;
use lf_protocol::{CredentialKind, CredentialSpec, NO_SCOPE, Request};
use serde::{Deserialize, Serialize};

use crate::door::{Door, Pool};
use crate::extras::Extras;
use crate::files::Offers;
use crate::handler::decode;
use crate::push::Push;
use crate::{Browser, Error, Kv, Permit, Result};

const TOKEN_FIELDS: [&str; 3] = ["access_token", "refresh_token", "expires_at"];

/// The context of one call. Cloning it is cheap.
#[derive(Clone)]
pub struct Ctx(pub(crate) Arc<Call>);

/// Who a call acts as at the provider. It has no `Debug`, so that no log holds it by accident.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credential {
    /// Which of the manifest's `credentials` it is.
    pub name: String,
    /// Its values, by field name.
    pub fields: BTreeMap<String, String>,
}

/// What every call of one service has in common.
pub(crate) struct Common {
    /// The manifest's name for the module.
    pub install: String,
    pub credentials: Vec<CredentialSpec>,
    pub kv: Kv,
    pub emit: Push,
    pub wake: Push,
    pub offers: Arc<Offers>,
    pub pool: Pool,
}

pub(crate) struct Call {
    method: String,
    settings: Fields,
    credential: Option<Credential>,
    team: Option<String>,
    cache_scope_id: Option<String>,
    pub common: Arc<Common>,
    limits: Option<Arc<Door>>,
    pub extras: Extras,
    pub extracted_context: Fields,
    pub connection: Fields,
    pub action: ActionContext,
}

#[derive(Deserialize)]
struct HostLimits {
    url: String,
    ticket: String,
}

impl Call {
    pub fn new(
        request: &Request,
        team: Option<&str>,
        common: &Arc<Common>,
        extras: Extras,
    ) -> Result<Self> {
        let settings = request.settings.map(|raw| decode(Some("settings"), raw));
        let credential = request.credential.map(|raw| decode(Some("credential"), raw));
        let limits = request.host_limits.map(|raw| decode(Some("hostLimits"), raw));
        let scope = request.cache_scope_id.as_deref().filter(|scope| *scope != NO_SCOPE);
        Ok(Self {
            method: request.method.to_string(),
            settings: settings.transpose()?.unwrap_or_default(),
            credential: credential.transpose()?,
            team: team.map(String::from),
            cache_scope_id: scope.map(String::from),
            common: Arc::clone(common),
            limits: limits.transpose()?.map(|HostLimits { url, ticket }| {
                Arc::new(Door { name: "limits", url, bearer: ticket, pool: common.pool.clone() })
            }),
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
        let spec = self.0.common.credentials.iter().find(|spec| spec.name == *name);
        let fields: BTreeMap<String, String> =
            fields.into_iter().map(|(field, value)| (field.into(), value.into())).collect();
        if let Some(field) = fields.keys().find(|field| !spec.is_some_and(|it| holds(it, field))) {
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

    /// Asks the host to send no call as this credential, or install, for `quiet` after the answer,
    /// however the call ends. The longest request counts.
    pub fn retry_after(&self, quiet: Duration) {
        self.0.extras.retry_after(quiet);
    }

    /// The team whose install is calling. It is the caller's word, not a credential.
    pub fn team(&self) -> Option<&str> {
        self.0.team.as_deref()
    }

    /// An opaque name to scope a cache by; `None` outside a run.
    pub fn cache_scope_id(&self) -> Option<&str> {
        self.0.cache_scope_id.as_deref()
    }

    /// In a plugin, the fields that the caller has extracted so far. Empty elsewhere.
    pub fn extracted_context(&self) -> &Fields {
        &self.0.extracted_context
    }

    /// The install's own state, which outlives this process.
    pub fn kv(&self) -> &Kv {
        &self.0.common.kv
    }

    /// Whether there is a host to [emit](Self::emit) to and [wake](Self::wake). If not, both fail
    /// with the code `host_unavailable`.
    pub fn has_host(&self) -> bool {
        self.0.common.emit.is_available()
    }

    /// Announces [events](crate::methods::Event), and gives the number of receipts: one for each
    /// listen that selects an event. It works after the call has answered too.
    ///
    /// A batch that meets a 5xx or a broken connection is sent again for up to 30 s, so an event
    /// without an `idempotency_key` may be delivered twice.
    pub async fn emit(&self, events: &[impl Serialize]) -> Result<u64> {
        self.0.common.emit.send(events).await
    }

    /// Has the host resolve the awaits on these correlation keys again, and gives the number of keys
    /// queued. Commit first. It is sent as [`emit`](Self::emit) is.
    pub async fn wake(&self, keys: &[impl AsRef<str>]) -> Result<u64> {
        let keys: Vec<_> = keys.iter().map(AsRef::as_ref).collect();
        self.0.common.wake.send(&keys).await
    }

    /// The host's browser.
    pub fn browser(&self) -> Browser {
        Browser(self.clone())
    }

    /// Waits until the manifest's `limits` allow one more request to the provider. A module that
    /// declares `host_limits` takes one before every such request.
    pub async fn permit(&self) -> Result<Permit> {
        Permit::acquire(self.0.limits.as_ref()).await
    }

    /// Writes `<method>: <message>` to the module's log, as one line: line breaks are escaped.
    pub fn log(&self, message: impl Display) {
        let message = message.to_string().replace('\r', "\\r").replace('\n', "\\n");
        // One write, since stderr is not buffered and other processes may share it.
        let _ = io::stderr().write_all(format!("{}: {message}\n", self.0.method).as_bytes());
    }
}

fn holds(spec: &CredentialSpec, field: &str) -> bool {
    spec.fields.iter().any(|declared| declared.name == field)
        || (spec.kind == CredentialKind::OAuth2 && TOKEN_FIELDS.contains(&field))
}
