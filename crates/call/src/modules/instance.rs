//! An instance of a module that is ready for calls.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use lf_base::json::{self, Object};
use lf_base::{FileIdentity, Mask, Secret};
use lf_config::{ModuleSpec, Source};
use lf_http::Endpoint;
use lf_protocol::slots::Settings;
use lf_protocol::{Kind, Manifest, Origin};
use lf_supervisor::Traffic;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::Instant;

use super::by_connection::ByConnection;
use crate::recording::Playback;

/// Callers choose some of the cache's keys, so it is emptied when it passes this size.
const MAX_CACHE_BYTES: usize = 32 << 20;
/// Install fields that `lf` knows to be no secret.
const PUBLIC_FIELDS: [&str; 7] = [
    "base_url_override",
    "client_id",
    "oauth_authorize_url",
    "oauth_token_url",
    "outgoing_audience",
    "outgoing_auth",
    "outgoing_header",
];

pub struct Instance {
    pub spec: Arc<ModuleSpec>,
    pub endpoint: Endpoint,
    pub manifest: Arc<Manifest>,
    pub(crate) answers: Mutex<AnswerCache>,
    pub(crate) by_connection: ByConnection,
    /// What each request carries as `settings`.
    pub settings: Option<Box<RawValue>>,
    pub mask: Mask,
    /// Set if a recording answers in the module's place.
    pub playback: Option<Arc<Playback>>,
    pub ready_since: Instant,
    pub traffic: Traffic,
    /// The socket of a local process, and the folder that the process started in.
    socket: Option<FileIdentity>,
    folder: Option<FileIdentity>,
}

impl Instance {
    pub fn new(
        spec: Arc<ModuleSpec>,
        endpoint: Endpoint,
        keys: &[Secret],
        manifest: Manifest,
    ) -> Self {
        let is_public = |name: &str| {
            let is_named = |declared: &str| declared.eq_ignore_ascii_case(name);
            let mut settings = manifest.settings.iter().chain(&spec.declared_settings);
            let is_arg = || manifest.position_args.iter().any(|arg| is_named(&arg.name));
            let setting = settings.find(|field| is_named(&field.name));
            PUBLIC_FIELDS.contains(&name) || setting.map_or_else(is_arg, |field| !field.secret)
        };
        let private = spec.install.iter().filter(|(name, _)| !is_public(name));
        let auth = spec.auth.as_ref().map(|auth| &auth.secret);
        let mask = Mask::new(private.map(|(_, value)| value).chain(keys).chain(auth));
        endpoint.hide_tokens_in(&mask);
        let local = |path: &std::path::Path| {
            matches!(spec.source, Source::Local(_)).then(|| FileIdentity::at(path).ok()).flatten()
        };
        Self {
            socket: match &endpoint.address().origin {
                Origin::Unix(socket) => local(socket),
                _ => None,
            },
            folder: local(&spec.dir),
            settings: declared_settings(&spec, &manifest),
            spec,
            endpoint,
            manifest: Arc::new(manifest),
            answers: Mutex::default(),
            by_connection: ByConnection::default(),
            mask,
            playback: None,
            ready_since: Instant::now(),
            traffic: Traffic::default(),
        }
    }

    /// The install's settings, with a connection's `own` laid over them.
    pub fn settings_with(&self, own: &RawValue) -> Box<RawValue> {
        let read = |settings: &RawValue| Object::deserialize(settings).unwrap_or_default();
        let install = self.settings.as_deref().map(read).unwrap_or_default();
        json::object(install.iter().chain(read(own).iter()))
    }

    pub(crate) fn parsed_settings(&self) -> serde_json::Result<Settings> {
        self.settings.as_deref().map_or(Ok(Settings::default()), Settings::deserialize)
    }

    /// Whether the folder that the process runs in is no longer the module's folder.
    pub fn has_lost_its_folder(&self) -> bool {
        self.folder.as_ref().is_some_and(FileIdentity::is_lost)
    }

    /// Has the instance replaced if its socket has been deleted or replaced.
    pub fn report_if_socket_lost(&self) {
        if let Some(Err(lost)) = self.socket.as_ref().map(FileIdentity::check) {
            self.traffic.report_unreachable(format!("no longer listens: {lost}"));
        }
    }

    /// Returns whether a failed connect shows that a local process has died or lost its socket. If
    /// so, the instance is taken out of service and replaced.
    pub(crate) fn report_if_dead(&self, error: &io::Error) -> bool {
        use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound};
        let is_dead = matches!(self.spec.source, Source::Local(_))
            && matches!(error.kind(), ConnectionRefused | ConnectionReset | NotFound);
        if is_dead {
            let address = self.endpoint.address();
            self.traffic.report_unreachable(format!("no longer listens at {address}: {error}"));
        }
        is_dead
    }
}

/// The answers in which an instance has described itself.
#[derive(Default)]
pub(crate) struct AnswerCache {
    pub by_key: HashMap<String, Arc<RawValue>>,
    bytes: usize,
}

impl AnswerCache {
    pub fn insert(&mut self, key: String, answer: Arc<RawValue>) {
        if self.bytes > MAX_CACHE_BYTES {
            *self = Self::default();
        }
        self.bytes += key.len() + answer.get().len();
        self.by_key.insert(key, answer);
    }
}

/// The install's values for the settings that the module declares. A core module's whole install is
/// its settings.
fn declared_settings(spec: &ModuleSpec, manifest: &Manifest) -> Option<Box<RawValue>> {
    let mut settings: BTreeMap<&str, &str> =
        spec.settings.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    for name in spec.install.keys().filter(|_| manifest.kind() == Kind::Core) {
        settings.extend(install_setting(spec, name).map(|value| (name.as_str(), value.expose())));
    }
    // Where there is no credential, the install is the connection.
    for arg in manifest.position_args.iter().filter(|_| manifest.credentials.is_empty()) {
        let value = install_setting(spec, &arg.name);
        settings.extend(value.map(|value| (arg.name.as_str(), value.expose())));
    }
    for field in manifest.settings.iter().chain(&spec.declared_settings) {
        match install_setting(spec, &field.name) {
            Some(value) => drop(settings.insert(&field.name, value.expose())),
            None if field.optional || settings.contains_key(field.name.as_str()) => {}
            None => tracing::warn!(
                module = spec.name,
                "declares the setting `{}`, which has no value; run `lf connect {}`, or add it to \
                 the module's entry in the secrets file",
                field.name,
                spec.name
            ),
        }
    }
    (!settings.is_empty()).then(|| to_raw_value(&settings).ok()).flatten()
}

fn install_setting<'a>(spec: &'a ModuleSpec, name: &str) -> Option<&'a Secret> {
    spec.install_field(name).filter(|value| spec.may_be_setting(name, value))
}
