//! What a handler knows of its call, beside the params.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;

use lf_protocol::methods::Fields;
use lf_protocol::{NO_SCOPE, Request};
use serde::{Deserialize, Serialize};

use crate::door::{Door, Pool};
use crate::handler::decode;
use crate::{Kv, Permit, Result};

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

pub(crate) struct Call {
    method: String,
    settings: Fields,
    credential: Option<Credential>,
    team: Option<String>,
    cache_scope_id: Option<String>,
    kv: Kv,
    limits: Option<Arc<Door>>,
    pub extracted_context: Fields,
}

#[derive(Deserialize)]
struct HostLimits {
    url: String,
    ticket: String,
}

impl Call {
    pub fn new(request: &Request, team: Option<&str>, kv: &Kv, pool: &Pool) -> Result<Self> {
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
            kv: kv.clone(),
            limits: limits.transpose()?.map(|HostLimits { url, ticket }| {
                Arc::new(Door { name: "limits", url, bearer: ticket, pool: pool.clone() })
            }),
            extracted_context: Fields::new(),
        })
    }
}

impl Ctx {
    /// The install's settings, by name.
    pub fn settings(&self) -> &Fields {
        &self.0.settings
    }

    /// Who the call acts as at the provider.
    pub fn credential(&self) -> Option<&Credential> {
        self.0.credential.as_ref()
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
        &self.0.kv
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
