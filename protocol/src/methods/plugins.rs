//! Methods that run a module's declared functions: plugins, actions, periodic tasks and its own
//! refresh.

use std::collections::BTreeMap;

use serde_json::{Number, Value};

use crate::wire::{Fields, objects};

objects! {
    /// `invokePlugin`: runs one plugin.
    pub struct InvokePlugin {
        /// The plugin's registered name.
        required name: String,
        /// Its arguments, by name.
        defaulted config: Fields,
        /// The fields that a stage has extracted so far.
        defaulted extracted_context: Fields,
    }

    /// What a plugin gives back.
    pub struct PluginOutput {
        /// Text that it fetched or made.
        optional text: Option<String>,
        /// Fields that it adds.
        optional data: Fields,
        /// One record for each thing that it fetched.
        optional records: Option<Vec<Value>>,
        /// How it went, for the trace.
        optional outcome: Option<Value>,
        /// What its work cost that nothing else priced.
        optional cost_microdollars: Option<Number>,
        /// Files that it made, by the field of `data` that each is to fill.
        optional files: BTreeMap<String, InlineFile>,
        /// What the caller should know, such as what it could not do.
        optional warnings: Vec<String>,
    }

    /// A file that a plugin hands over for the host to store.
    pub struct InlineFile {
        /// Its bytes.
        required base64: String,
        /// Its name.
        optional name: Option<String>,
        /// Its media type.
        optional content_type: Option<String>,
    }

    /// `invokeAction`: makes one attempt at an action of the module's connector manifest.
    pub struct InvokeAction {
        /// The action's name, without the connector's.
        required action: String,
        /// Its arguments, checked and with their defaults.
        defaulted input: Fields => Masked,
        /// The connection's fields.
        defaulted connection: Fields => Masked,
        /// What is known of the attempt.
        defaulted context: ActionContext,
    }

    /// One attempt at an action.
    pub struct ActionContext {
        /// What the caller calls this step. It is the same for every attempt.
        defaulted step: String,
        /// Which attempt this is, counted from 1.
        defaulted attempt: u32,
        /// How long the host waits for the answer.
        defaulted timeout_ms: u64,
        /// Whether nothing may be changed.
        defaulted dry_run: bool,
        /// For a keyed action, the key that every attempt shares.
        optional idempotency_key: Option<String>,
    }

    /// `runPeriodic`: runs one scheduled task.
    pub struct RunPeriodic {
        /// The task's declared name.
        required name: String,
    }

    /// `refreshCredential`: renews the request's credential, for a provider without the standard
    /// grant.
    pub struct RefreshCredential {}

    /// A renewed credential.
    pub struct Refreshed {
        /// The fields that changed.
        required fields: BTreeMap<String, String> => Masked,
    }
}
