//! What a handler knows of its call, beside the params.

use std::sync::Arc;

use lf_protocol::methods::Fields;
use lf_protocol::{NO_SCOPE, Request};

use crate::Result;
use crate::handler::decode;

/// The context of one call. Cloning it is cheap.
#[derive(Clone)]
pub struct Ctx(pub(crate) Arc<Call>);

pub(crate) struct Call {
    settings: Fields,
    team: Option<String>,
    cache_scope_id: Option<String>,
    pub extracted_context: Fields,
}

impl Call {
    pub fn new(request: &Request, team: Option<&str>) -> Result<Self> {
        let settings = request.settings.map(|settings| decode(Some("settings"), settings));
        let scope = request.cache_scope_id.as_deref().filter(|scope| *scope != NO_SCOPE);
        Ok(Self {
            settings: settings.transpose()?.unwrap_or_default(),
            team: team.map(String::from),
            cache_scope_id: scope.map(String::from),
            extracted_context: Fields::new(),
        })
    }
}

impl Ctx {
    /// The install's settings, by name.
    pub fn settings(&self) -> &Fields {
        &self.0.settings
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
}
