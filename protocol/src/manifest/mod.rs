//! What a module says of itself when asked `manifest`.

mod credentials;
mod inbound;
mod plugins;
mod rules;
mod timing;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::credentials::{ClientAuth, CredentialKind, CredentialSpec, Field, OAuth2};
pub use self::inbound::{
    DeliveryId, Inbound, Intercept, ListenFormat, ListenKey, Scheme, SecretIssuer,
};
pub use self::plugins::{Plugin, PluginPackage, PluginSpec};
pub use self::timing::{Limit, LimitScope, Periodic, PollSchedule};
use crate::error::{Malformed, clip, excerpt};
use crate::kind::{Kind, Slot};
use crate::names::PROTOCOL_VERSION;
use crate::shape::{Shape, find};
use crate::signature::signature;
use crate::wire::objects;

/// The last minor of version 2 whose host behaviour is implemented.
#[doc(hidden)]
pub const LATEST_MINOR: u64 = 3;

objects! {
    /// Every declaration of an adapter, a plugin package or a core module. Unknown keys are dropped.
    pub struct Manifest {
        required {
            /// Always 2.
            protocol_version: u32 = 2,
        }
        defaulted {
            /// The optional methods that the module implements. It may list the required ones too.
            methods: Vec<String>,
            /// `["webhook"]` if the system announces events.
            supported_triggers: Vec<String>,
            /// What the adapter's reads can do.
            runtime_capabilities: RuntimeCapabilities,
        }
        optional {
            /// The minor whose host behaviour the module relies on.
            protocol_minor: u32,
            /// The kind as declared; [`kind()`](Self::kind) supplies the default.
            kind: Option<Kind>,
            /// An adapter's slug.
            adapter_type: Option<String>,
            /// A core module's own name, which need not be its install's.
            name: Option<String>,
            /// The slot that a core module fills.
            slot: Option<Slot>,
            /// The name that people see.
            display_name: Option<String>,
            /// A sentence or two about the system.
            description: Option<String>,
            /// Where a remote module answers, in a manifest file.
            base_url: Option<String>,
            /// How a remote module takes its secret, in a manifest file.
            auth_strategy: Option<AuthStrategy>,
            /// Prose about the system for those who use it.
            handbook_section: Option<HandbookSection>,
            /// An icon and phrasing for events.
            vocabulary: Option<Value>,
            /// The type that a webhook's events are delivered as.
            webhook_event_type_id: Option<String>,
            /// The events that a listen may select.
            subscribable_events: Vec<String>,
            /// What a listen that selects none receives; absent means all of them.
            default_subscribed_events: Option<Vec<String>>,
            /// The keys that a listen's `config` may have; absent means that it goes unchecked.
            listen_config: Option<Vec<ListenKey>>,
            /// The alternative credentials for the provider. A connection uses one.
            credentials: Vec<CredentialSpec>,
            /// The values that the install supplies and every request carries.
            settings: Vec<Field>,
            /// How the provider's webhooks are verified.
            inbound: Option<Inbound>,
            /// How often to call `poll`.
            poll: Option<PollSchedule>,
            /// The tasks to call `runPeriodic` for.
            periodic: Vec<Periodic>,
            /// The functions that `invokePlugin` serves.
            plugins: Option<PluginPackage>,
            /// The provider's limits on calls.
            limits: Vec<Limit>,
            /// Whether the module asks the limits door before each request to its provider.
            host_limits: bool,
            /// Whether the module may call the host's models.
            host_models: bool,
        }
    }

    /// What an adapter's reads can do.
    pub struct RuntimeCapabilities {
        defaulted {
            /// How edges may be walked.
            traversal: Traversal,
            /// Whether records come with resources.
            resources: bool,
        }
    }

    /// How an adapter's edges may be walked.
    pub struct Traversal {
        defaulted {
            /// Whether an edge may be walked backwards.
            incoming: bool,
            /// Whether edges have properties of their own.
            edge_properties: bool,
        }
    }

    /// Prose about a system.
    pub struct HandbookSection {
        required {
            /// The heading.
            title: String,
            /// The text.
            content: String,
        }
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
    const MOST: usize = 20;
    let mut lines: Vec<_> = problems.iter().take(MOST).map(Malformed::to_string).collect();
    if problems.len() > MOST {
        lines.push(format!("and {} more", problems.len() - MOST));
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
            // The path says where, and better than a column of text that nobody sees.
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            Malformed::new(excerpt(&error.path().to_string()), clip(cause, 300))
        })?;
        manifest.check()?;
        Ok(manifest)
    }

    /// Checks the declarations against the protocol's rules, and reports every problem together.
    pub fn check(&self) -> Result<(), ManifestError> {
        let problems = rules::problems(self);
        if problems.is_empty() { Ok(()) } else { Err(ManifestError::Invalid(problems)) }
    }

    /// The declared kind; else a plugin package if it declares plugins; else an adapter.
    pub fn kind(&self) -> Kind {
        self.kind.unwrap_or(if self.plugins.is_some() { Kind::Plugin } else { Kind::Adapter })
    }

    /// Whether `method` may be called: it is listed, or it is one of the nine that need not be.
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
