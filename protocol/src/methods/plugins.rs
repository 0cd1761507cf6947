//! Methods that run a module's declared functions: plugins, actions, periodic tasks and its own
//! refresh.

use std::collections::BTreeMap;

use serde_json::{Number, Value};

use crate::wire::{Fields, objects};

objects! {
    /// `invokePlugin`: runs one plugin.
    pub struct InvokePlugin {
        required {
            /// The plugin's registered name.
            name: String,
        }
        defaulted {
            /// Its arguments, by name.
            config: Fields,
            /// The fields that a stage has extracted so far.
            extracted_context: Fields,
        }
    }

    /// What a plugin gives back.
    pub struct PluginOutput {
        optional {
            /// Text that it fetched or made.
            text: Option<String>,
            /// Fields that it adds.
            data: Fields,
            /// One record for each thing that it fetched.
            records: Option<Vec<Value>>,
            /// How it went, for the trace.
            outcome: Option<Value>,
            /// What its work cost that nothing else priced.
            cost_microdollars: Option<Number>,
            /// Files that it made, by the field of `data` that each is to fill.
            files: BTreeMap<String, InlineFile>,
            /// What the caller should know, such as what it could not do.
            warnings: Vec<String>,
        }
    }

    /// A file that a plugin hands over for the host to store.
    pub struct InlineFile {
        required {
            /// Its bytes.
            base64: String,
        }
        optional {
            /// Its name.
            name: Option<String>,
            /// Its media type.
            content_type: Option<String>,
        }
    }

    /// `invokeAction`: makes one attempt at an action of the module's connector manifest.
    pub struct InvokeAction {
        required {
            /// The action's name, without the connector's.
            action: String,
        }
        defaulted {
            /// Its arguments, checked and with their defaults.
            input: Fields,
            /// The connection's fields.
            connection: Fields,
            /// What is known of the attempt.
            context: ActionContext,
        }
    }

    /// One attempt at an action.
    pub struct ActionContext {
        defaulted {
            /// What the caller calls this step. It is the same for every attempt.
            step: String,
            /// Which attempt this is, counted from 1.
            attempt: u32,
            /// How long the host waits for the answer.
            timeout_ms: u64,
            /// Whether nothing may be changed.
            dry_run: bool,
        }
        optional {
            /// For a keyed action, the key that every attempt shares.
            idempotency_key: Option<String>,
        }
    }

    /// `runPeriodic`: runs one scheduled task.
    pub struct RunPeriodic {
        required {
            /// The task's declared name.
            name: String,
        }
    }

    /// `refreshCredential`: renews the request's credential, for a provider without the standard
    /// grant.
    pub struct RefreshCredential {}

    /// A renewed credential.
    pub struct Refreshed {
        required {
            /// The fields that changed.
            fields: BTreeMap<String, String>,
        }
    }
}
