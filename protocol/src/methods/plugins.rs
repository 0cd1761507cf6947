//! Methods that run a module's declared functions: plugins, actions, periodic tasks and its own
//! refresh.

use std::collections::BTreeMap;

use serde_json::{Number, Value};

use crate::wire::{Fields, objects};

objects! {
    /// `invokePlugin`: runs one plugin.
    ///
    /// `lf` calls it when an application does, once it has checked the arguments against the
    /// plugin's `spec`. It also calls it for each receipt of a listen that fires the plugin.
    ///
    /// For example, these params and this result:
    ///
    /// ```json
    /// { "name": "word-count", "config": { "text": "one two" } }
    /// ```
    ///
    /// ```json
    /// { "data": { "value": 2 } }
    /// ```
    pub struct InvokePlugin {
        /// The plugin's registered name, even if the caller used the camel case.
        required name: String,
        /// The arguments, by name. From a listen, it is the event or the arrival.
        defaulted config: Fields,
        /// The fields that the caller has extracted so far, which are usually none.
        defaulted extracted_context: Fields,
    }

    /// What a plugin gives back.
    pub struct PluginOutput {
        /// Text that it fetched or made.
        optional text: Option<String>,
        /// The values that it gives back, by name. A plugin with one value puts it at `value`.
        optional data: Fields,
        /// One record for each thing that it fetched.
        optional records: Option<Vec<Value>>,
        /// How it went, for the caller's trace.
        optional outcome: Option<Value>,
        /// What its work cost, in millionths of a dollar, beside the answer's `cost`. `lf` adds it
        /// to the run's spend.
        optional cost_microdollars: Option<Number>,
        /// The files that it made, by name. `lf` stores each, and puts its ref in `data` under that
        /// name.
        optional files: BTreeMap<String, InlineFile>,
        /// What the caller should know, such as what it could not do.
        optional warnings: Vec<String>,
    }

    /// A file that a plugin hands over for the host to store.
    pub struct InlineFile {
        /// Its bytes, in base64.
        required base64: String,
        /// Its name.
        optional name: Option<String>,
        /// Its media type.
        optional content_type: Option<String>,
    }

    /// `invokeAction`: makes one attempt at an action of the module's connector manifest.
    ///
    /// `lf` calls it for each attempt that the action's `retry` allows. The result is the action's
    /// `output`. To fail, answer with one of the action's `errors` as the `code`, and any details
    /// as `data`.
    pub struct InvokeAction {
        /// The action's name, without the connector's.
        required action: String,
        /// The action's `input`, which `lf` has checked and completed with its defaults.
        defaulted input: Fields => Masked,
        /// The values of the connector manifest's `connection` fields.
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
        /// How long `lf` waits for the answer, in milliseconds.
        defaulted timeout_ms: u64,
        /// Whether this is a dry run, in which nothing may be changed.
        defaulted dry_run: bool,
        /// For a keyed action, the key that every attempt shares.
        optional idempotency_key: Option<String>,
    }

    /// `runPeriodic`: runs one of the manifest's `periodic` tasks.
    ///
    /// `lf` calls it at once and then at the task's interval, whether or not the module has a
    /// listen. A task never overlaps itself, and a failure is retried.
    pub struct RunPeriodic {
        /// The task's declared name.
        required name: String,
    }

    /// `refreshCredential`: renews the request's `credential`, for a provider without the standard
    /// OAuth grant.
    ///
    /// `lf` calls it in place of that grant, when the credential is about to expire or a call has
    /// failed with `credential_refused`. To ask for a new sign-in, fail with `credential_refused`.
    /// The manifest must declare `credentials`, and an application cannot call this method.
    pub struct RefreshCredential {}

    /// A renewed credential.
    pub struct Refreshed {
        /// The credential's fields that changed, such as `access_token` and `expires_at`.
        required fields: BTreeMap<String, String> => Masked,
    }
}
