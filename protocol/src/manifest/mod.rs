//! What a module declares in its answer to `manifest`.

mod credentials;
mod inbound;
mod plugins;
mod rules;
mod timing;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Number, Value};

pub use self::credentials::{ClientAuth, CredentialKind, CredentialSpec, Field, OAuth2};
pub use self::inbound::{
    DeliveryId, Inbound, Intercept, ListenFormat, ListenKey, Scheme, SecretIssuer,
};
pub use self::plugins::{Plugin, PluginPackage, PluginSpec};
use self::rules::Problems;
pub use self::timing::{Limit, LimitScope, Periodic, PollSchedule};
use crate::error::{Malformed, clip, excerpt};
use crate::kind::{Kind, Slot};
use crate::names::{PROTOCOL_VERSION, check_module_name};
use crate::shape::{Shape, find};
use crate::signature::signature;
use crate::wire::objects;

/// The last minor of version 2 whose host behaviour is implemented.
#[doc(hidden)]
pub const LATEST_MINOR: u64 = 10;

objects! {
    /// Every declaration of an adapter, a plugin module or a core module. Unknown keys are dropped.
    pub struct Manifest {
        /// Always the number 2.
        required protocol_version: u32 = 2,
        /// The optional methods that the module implements. `lf` calls no optional method that is
        /// missing here. The list may have the required methods too, and methods of the module's
        /// own.
        defaulted methods: Vec<String>,
        /// `["webhook"]` if the provider announces events. `lf` does not use it.
        defaulted supported_triggers: Vec<String>,
        /// What the adapter's reads can do. `lf` does not use it.
        defaulted runtime_capabilities: RuntimeCapabilities,
        /// The oldest minor of protocol 2 that a host must have. `lf` refuses a module that needs a
        /// later minor than its own.
        optional protocol_minor: u32,
        /// What the module is. By default it is `plugin` if the module declares `plugins`, and
        /// otherwise `adapter`.
        ///
        /// [`kind()`](Self::kind) supplies the default.
        optional kind: Option<Kind>,
        /// An adapter's name, which it must give, and which must equal the `name` in its
        /// `lf-external.yaml`. It has lower-case letters, digits and `_`, starts with a letter, and
        /// is not `ask` or `callback`.
        optional adapter_type: Option<String>,
        /// A core module's own name, which need not be its install's.
        optional name: Option<String>,
        /// The slot that a core module fills. A core module must give it, and no other module may.
        optional slot: Option<Slot>,
        /// The module's name for people, which its catalog shows.
        optional display_name: Option<String>,
        /// A sentence or two about the provider, which the catalog shows.
        optional description: Option<String>,
        /// Where a remote module answers, for hosts that install it from a manifest file. `lf`
        /// reads `url` in `lf-external.yaml` instead.
        optional base_url: Option<String>,
        /// How a remote module takes its secret, for the same hosts. `lf` reads `auth` in
        /// `lf-external.yaml` instead.
        optional auth_strategy: Option<AuthStrategy>,
        /// Prose about the provider, for hosts that show a handbook. `lf` does not use it.
        optional handbook_section: Option<HandbookSection>,
        /// An icon and phrasing for events. `lf` does not use it.
        optional vocabulary: Option<Value>,
        /// The record type of an event that fits no entry of `listEventTypes`.
        optional webhook_event_type_id: Option<String>,
        /// The values of `eventType` that a listen may select. If there are none, a listen may
        /// select any.
        optional subscribable_events: Vec<String>,
        /// What a listen receives if it selects no events. By default it receives all the
        /// subscribable events.
        optional default_subscribed_events: Option<Vec<String>>,
        /// The keys that a listen's `config` may have. Without this list, `config` is not checked.
        optional listen_config: Option<Vec<ListenKey>>,
        /// Keys of a listen's `config`. `lf` makes a subscription for each set of values that
        /// listens give them, and sends the values as its `scope`.
        optional subscription_scope_keys: Vec<String>,
        /// For how long `lf` treats an arrival that is reported again as a repeat. The default is
        /// an hour.
        optional resend_window_seconds: Option<Number>,
        /// The values that a connection may hold to say which part of the provider it reaches, such
        /// as one base of a workspace.
        optional position_args: Vec<PositionArg>,
        /// The ways to sign in at the provider. They are alternatives: a connection uses one, which
        /// arrives as the request's `credential`.
        optional credentials: Vec<CredentialSpec>,
        /// The values that the install supplies, which arrive as the request's `settings`.
        optional settings: Vec<Field>,
        /// How the provider's webhooks are verified.
        optional inbound: Option<Inbound>,
        /// How often to call `poll` for events. `methods` must then list `poll`. Polled edges do
        /// not need it.
        optional poll: Option<PollSchedule>,
        /// The tasks to run on a schedule. Declare some exactly when `methods` lists `runPeriodic`.
        optional periodic: Vec<Periodic>,
        /// The module's plugins. Declare them exactly when `methods` lists `invokePlugin`.
        optional plugins: Option<PluginPackage>,
        /// The provider's rate limits, within which `lf` keeps all callers together.
        optional limits: Vec<Limit>,
        /// Whether the module takes a permit from the limits door before each request to its
        /// provider. `lf` then counts those requests against `limits`, in place of calls.
        optional host_limits: bool,
        /// Whether the module may call the host's language models.
        optional host_models: bool,
    }

    /// A value that a connection may hold, and that its every call carries in `settings`.
    pub struct PositionArg {
        /// Its key in `settings`.
        required name: String,
        /// The root edge that lists its possible values. `lf` does not use it.
        defaulted options_from: String,
        /// The name that people see.
        optional label: Option<String>,
    }

    /// What an adapter's reads can do.
    pub struct RuntimeCapabilities {
        /// How edges may be walked.
        defaulted traversal: Traversal,
        /// Whether records come with resources.
        defaulted resources: bool,
    }

    /// How an adapter's edges may be walked.
    pub struct Traversal {
        /// Whether an edge may be walked backwards.
        defaulted incoming: bool,
        /// Whether edges have properties of their own.
        defaulted edge_properties: bool,
    }

    /// Prose about a system.
    pub struct HandbookSection {
        /// The heading.
        required title: String,
        /// The text.
        required content: String,
    }
}

/// How a module takes the install's secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", expecting = "an object with a `kind`")]
#[non_exhaustive]
pub enum AuthStrategy {
    /// As `Authorization: Bearer <secret>`.
    Bearer,
    /// Bare, in a header.
    SharedSecret {
        /// The header; by default `x-listen-fire-adapter-secret`.
        #[serde(skip_serializing_if = "Option::is_none")]
        header: Option<String>,
    },
}

/// Why a manifest is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ManifestError {
    /// The module speaks another version, or relies on a later minor.
    #[error(
        "manifest: adapter protocol version {given} is not supported; versions read: 2.0 to 2.{LATEST_MINOR}; \
         use a release of the module that speaks one of them"
    )]
    Version {
        /// What the manifest says.
        given: String,
    },
    /// A declaration has the wrong shape, or some break a rule. The list is never empty.
    #[error("manifest: {}", list(.0))]
    Invalid(Vec<Malformed>),
}

fn list(problems: &[Malformed]) -> String {
    const MAX_LISTED: usize = 20;
    let mut lines: Vec<_> = problems.iter().take(MAX_LISTED).map(Malformed::to_string).collect();
    if problems.len() > MAX_LISTED {
        lines.push(format!("and {} more", problems.len() - MAX_LISTED));
    }
    lines.join("; also ")
}

impl From<Malformed> for ManifestError {
    fn from(problem: Malformed) -> Self {
        Self::Invalid(vec![problem])
    }
}

impl Manifest {
    /// Reads the result of `manifest`. The version is checked first, since another version's shapes
    /// and rules may differ; then the shapes; then [every rule](Self::check).
    #[doc(hidden)]
    pub fn parse(raw: &RawValue) -> Result<Self, ManifestError> {
        Shape::Object(&[]).check("result", raw)?;
        check_version(raw)?;
        let manifest: Self = serde_path_to_error::deserialize(raw).map_err(|error| {
            let cause = error.inner().to_string();
            // The path locates the fault better than a line and column in text that nobody sees.
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            Malformed::new(excerpt(&error.path().to_string()), clip(cause, 300))
        })?;
        manifest.check()?;
        Ok(manifest)
    }

    /// Checks the declarations against the protocol's rules, and reports every problem together.
    pub fn check(&self) -> Result<(), ManifestError> {
        let mut found = Problems::default();
        self.check_kind(&mut found);
        self.check_methods(&mut found);
        found.names("settings", self.settings.iter().map(|setting| &setting.name));
        found.names("credentials", self.credentials.iter().map(|credential| &credential.name));
        found.names("positionArgs", self.position_args.iter().map(|arg| &arg.name));
        found.names("periodic", self.periodic.iter().map(|task| &task.name));
        found.names("listenConfig", self.listen_config.iter().flatten().map(|key| &key.key));
        for (index, credential) in self.credentials.iter().enumerate() {
            found.credential(&format!("credentials[{index}]"), credential);
        }
        for (index, task) in self.periodic.iter().enumerate() {
            found.positive(format_args!("periodic[{index}].intervalSeconds"), task.interval);
        }
        for (index, limit) in self.limits.iter().enumerate() {
            found.limit(&format!("limits[{index}]"), limit);
        }
        if let Some(poll) = &self.poll {
            found.positive("poll.intervalSeconds", poll.interval);
        }
        if self.resend_window_seconds.is_some() && self.resend_window().is_none() {
            found.add("resendWindowSeconds", "must be a number of seconds, zero or more");
        }
        if let Some(inbound) = &self.inbound {
            found.inbound(inbound);
        }
        if let Some(package) = &self.plugins {
            found.plugins(package);
        }
        if let Some(AuthStrategy::SharedSecret { header: Some(header) }) = &self.auth_strategy {
            found.header("authStrategy.header", header);
        }
        if found.0.is_empty() { Ok(()) } else { Err(ManifestError::Invalid(found.0)) }
    }

    /// Checks that the module declares what its kind needs.
    fn check_kind(&self, found: &mut Problems) {
        match (self.kind(), self.adapter_type.as_deref().map(check_module_name)) {
            (Kind::Adapter, Some(Err(problem))) => found.add("adapterType", problem),
            (Kind::Adapter, None) => {
                found.add("adapterType", "missing; an adapter needs a slug, such as `acme_crm`");
            }
            (Kind::Plugin, _) if self.plugins.is_none() => {
                found.add("plugins", "missing; `kind: plugin` needs them");
            }
            _ => {}
        }
        match (self.kind() == Kind::Core, self.slot) {
            (true, None) => found.add("slot", "missing; a core module names what it fills"),
            (false, Some(_)) => found.add("slot", "only a module of `kind: core` fills one"),
            _ => {}
        }
    }

    /// Checks that each declaration and the method that serves it go together.
    fn check_methods(&self, found: &mut Problems) {
        let checks_itself =
            self.inbound.as_ref().is_some_and(|inbound| inbound.scheme == Scheme::Module);
        for (declaration, declared, method) in [
            ("`poll`", self.poll.is_some(), "poll"),
            ("`periodic`", !self.periodic.is_empty(), "runPeriodic"),
            ("`plugins`", self.plugins.is_some(), "invokePlugin"),
            ("`inbound.scheme: module`", checks_itself, "checkInbound"),
        ] {
            let problem = match (declared, self.lists(method)) {
                (true, false) => format!("{declaration} is declared, so list `{method}`"),
                // A module whose edges are polled gives their intervals in `describe`.
                (false, true) if method == "poll" => continue,
                (false, true) => format!("`{method}` is listed, so declare {declaration}"),
                _ => continue,
            };
            found.add("methods", problem);
        }
        if self.lists("refreshCredential") && self.credentials.is_empty() {
            found.add("methods", "`refreshCredential` is listed, so declare `credentials`");
        }
    }

    /// The declared kind; else a plugin package if it declares plugins; else an adapter.
    pub fn kind(&self) -> Kind {
        self.kind.unwrap_or(if self.plugins.is_some() { Kind::Plugin } else { Kind::Adapter })
    }

    /// `resendWindowSeconds`, if it is declared.
    #[doc(hidden)]
    pub fn resend_window(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.resend_window_seconds.as_ref()?.as_f64()?).ok()
    }

    /// Whether `method` may be called: it is listed, or it is one of the nine methods that need not
    /// be.
    #[doc(hidden)]
    pub fn offers(&self, method: &str) -> bool {
        self.lists(method) || signature(method).is_some_and(|signature| signature.required)
    }

    fn lists(&self, method: &str) -> bool {
        self.methods.iter().any(|listed| listed == method)
    }
}

fn check_version(manifest: &RawValue) -> Result<(), ManifestError> {
    let given = match find("protocolVersion", manifest) {
        Some(PROTOCOL_VERSION) => match find("protocolMinor", manifest) {
            Some(minor) if minor.parse().is_ok_and(|minor: u64| minor > LATEST_MINOR) => {
                format!("2.{minor}")
            }
            _ => return Ok(()),
        },
        Some(text) if text.starts_with('"') => {
            format!("{} (a string, where a number belongs)", excerpt(text))
        }
        Some(other) => excerpt(other),
        None => "none (no `protocolVersion`)".into(),
    };
    Err(ManifestError::Version { given })
}
