//! A connector's typed actions.
//!
//! An execution of an action is one or more attempts, each a call on the call path. `outcome`
//! decides what a failed attempt means, and whether another follows.

mod outcome;

use std::sync::Arc;
use std::time::Duration;

use lf_api::actions::{ActionOutcome, ActionRequest, ActionStatus, ErrorClass};
use lf_api::catalog::Effects;
use lf_base::json::Object;
use lf_base::suggest::hint;
use lf_base::{Secret, json};
use lf_call::dispatch::{DispatchState, timed_out};
use lf_call::history::for_request;
use lf_call::modules::{Module, Supervisor};
use lf_call::path::{CallPath, Options, Redactor};
use lf_call::recording::{GENERATED, NoteKind};
use lf_call::scope::ScopedToken;
use lf_config::schema::{Issue, Strictness};
use lf_config::{Action, Connector};
use lf_protocol::{CallError, code, display_duration};
use outcome::{Failure, classify, retry_delay};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use crate::connectors::{BAD_CONNECTION, Connected, Connectors};
use crate::recorded;

const INVALID_INPUT: &str = "lf.invalid_input";
const INVALID_OUTPUT: &str = "invalid_output";

/// Why an action has no outcome.
#[derive(Debug, thiserror::Error)]
pub enum NotRun {
    #[error("{0}")]
    Unknown(String),
    /// A scoped token does not allow it, or could not be checked.
    #[error(transparent)]
    Unauthorized(#[from] CallError),
}

/// What becomes of the values in an action's output that its connector declares `sensitive`.
#[derive(Clone, Copy, PartialEq)]
pub enum Sensitive {
    Kept,
    Redacted,
}

pub struct Actions {
    connectors: Arc<Connectors>,
    calls: Arc<CallPath>,
    supervisor: Arc<Supervisor>,
}

impl Actions {
    pub fn new(
        connectors: &Arc<Connectors>,
        calls: &Arc<CallPath>,
        supervisor: &Arc<Supervisor>,
    ) -> Arc<Self> {
        let (connectors, calls) = (connectors.clone(), calls.clone());
        Arc::new(Self { connectors, calls, supervisor: supervisor.clone() })
    }

    /// Runs the action `connector.action`. If this future is dropped, the attempt that is running is
    /// the last.
    pub async fn run(
        &self,
        name: &str,
        mut request: ActionRequest,
        token: Option<&Arc<ScopedToken>>,
        sensitive: Sensitive,
    ) -> Result<ActionOutcome, NotRun> {
        let Found { module, connector, short_name, action } =
            self.find(name, token.map(|token| &**token))?;
        let (using, run, timeout) = (request.using, request.run, request.timeout);
        let mut options =
            Options { using, run, timeout, token: token.cloned(), ..Options::default() };
        self.calls.authorize(&module, &mut options).await?;
        (request.using, request.run) = (options.using, options.run);
        let max_timeout = module.spec().timeouts.call;
        let needs_key = action.idempotency_input.is_some() && request.idempotency_key.is_none();
        let execution = Execution {
            connectors: Arc::clone(&self.connectors),
            calls: Arc::clone(&self.calls),
            generated_key: needs_key.then(|| hex::encode(rand::random::<[u8; 16]>())),
            timeout: timeout.unwrap_or(max_timeout).min(max_timeout),
            name: short_name.into(),
            token: options.token,
            module,
            connector,
            action,
            request,
            sensitive,
        };
        Ok(Arc::new(execution).run().await)
    }

    /// A scoped token is told the same of another module's action as of an unknown connector's.
    fn find<'a>(&self, name: &'a str, token: Option<&ScopedToken>) -> Result<Found<'a>, NotRun> {
        let (prefix, short_name) = name.split_once('.').unwrap_or_default();
        let (mut known, mut has_connector) = (Vec::new(), false);
        let authorizer = &self.calls.pipeline.authorizer;
        let mut modules = self.supervisor.modules();
        modules
            .retain(|own| token.is_none_or(|token| authorizer.module(token, own.name()).is_ok()));
        for module in modules {
            let Some(connector) = module.spec().connector.clone() else { continue };
            if prefix == connector.name {
                if let Some(action) = connector.actions.get(short_name).cloned() {
                    return Ok(Found { module, connector, short_name, action });
                }
                has_connector = true;
            }
            known.extend(connector.actions.keys().map(|name| format!("{}.{name}", connector.name)));
        }
        let name = &name[..name.floor_char_boundary(100)];
        if let Some(token) = token.filter(|_| !has_connector) {
            let why = format!("names no module that has the action `{name}` in its `--module`");
            return Err(token.refuse(why).into());
        }
        let known = Vec::from_iter(known.iter().map(String::as_str));
        Err(NotRun::Unknown(format!("there is no action `{name}`; {}", hint(name, &known))))
    }
}

struct Found<'a> {
    module: Arc<Module>,
    connector: Arc<Connector>,
    /// The action's name within its connector.
    short_name: &'a str,
    action: Action,
}

/// One request to run an action, over all of its attempts.
struct Execution {
    connectors: Arc<Connectors>,
    calls: Arc<CallPath>,
    module: Arc<Module>,
    connector: Arc<Connector>,
    name: String,
    action: Action,
    request: ActionRequest,
    token: Option<Arc<ScopedToken>>,
    /// The idempotency key, if the action needs one and the caller gave none.
    generated_key: Option<String>,
    timeout: Duration,
    sensitive: Sensitive,
}

type AttemptResult = Result<Option<Box<RawValue>>, AttemptError>;

enum AttemptError {
    /// The connection or the input is invalid, so this does not count as an attempt.
    Rejected(CallError),
    Suppressed,
    Failed(Failure, CallError),
}

impl Execution {
    async fn run(self: Arc<Self>) -> ActionOutcome {
        let Action { effects, idempotency, retry, .. } = self.action;
        let (mut attempts, mut ambiguity) = (0, None);
        let (class, error) = loop {
            let attempt = Arc::clone(&self).logged_attempt(attempts + 1);
            let attempt = tokio::spawn(for_request(attempt)).await;
            let attempt = attempt.unwrap_or_else(|panic| {
                let error = CallError::new("lf.internal", panic.to_string());
                Err(AttemptError::Failed(Failure::Unacknowledged, error))
            });
            let (failure, error) = match attempt {
                Ok(output) => {
                    let success = ActionOutcome::new(ActionStatus::Success, attempts + 1);
                    return ActionOutcome { output, ..success };
                }
                Err(AttemptError::Suppressed) => {
                    return ActionOutcome::new(ActionStatus::Suppressed, attempts);
                }
                Err(AttemptError::Rejected(error)) => break (ErrorClass::Fatal, error),
                Err(AttemptError::Failed(failure, error)) => (failure, error),
            };
            attempts += 1;
            let class = classify(effects, failure);
            ambiguity = (class == ErrorClass::Unknown).then(|| error.clone()).or(ambiguity);
            // A later attempt that had no effect says nothing about an earlier one. A success does.
            ambiguity = ambiguity.filter(|_| failure != Failure::InvalidOutput);
            match retry_delay(idempotency, retry, attempts, class) {
                Some(delay) => sleep(delay).await,
                None => break (class, error),
            }
        };
        let (status, class, error) = match ambiguity {
            Some(ambiguity) => (ActionStatus::Ambiguous, ErrorClass::Unknown, ambiguity),
            None => (ActionStatus::Failure, class, error),
        };
        ActionOutcome {
            code: Some(error.code),
            class: Some(class),
            message: Some(error.message),
            details: error.data,
            idempotency_key: (attempts > 0).then(|| self.key_for_caller()).flatten(),
            ..ActionOutcome::new(status, attempts)
        }
    }

    /// The generated key. The caller may send it back, so a replay gives the one that was recorded.
    fn key_for_caller(&self) -> Option<String> {
        let (generated, caller) =
            (self.generated_key.clone()?, self.calls.caller(&self.module, None));
        let redact = |input| self.connector.scope(None).redact(&self.action.input, input).value;
        let args = (&self.name, self.request.input.as_deref().map(redact));
        let key = recorded::recall(&caller, NoteKind::ActionKey, &args).unwrap_or(generated);
        recorded::note(&caller, NoteKind::ActionKey, &args, &key);
        Some(key)
    }

    async fn logged_attempt(self: Arc<Self>, number: u32) -> AttemptResult {
        let attempt = self.attempt(number).await;
        let (ending, is_dispatched) = match &attempt {
            Ok(_) => ("success".into(), true),
            Err(AttemptError::Suppressed | AttemptError::Rejected(_)) => return attempt,
            Err(AttemptError::Failed(failure, CallError { code, dispatched, .. })) => {
                let word = match classify(self.action.effects, *failure) {
                    ErrorClass::Retryable => "retryable failure",
                    ErrorClass::Fatal => "fatal failure",
                    ErrorClass::Unknown => "ambiguous",
                };
                let code = code[..code.floor_char_boundary(100)].escape_debug();
                (format!("{word} `{code}`"), *dispatched != Some(false))
            }
        };
        tracing::info!(
            module = self.module.name(),
            "action {} attempt {number}: {ending} (timeout {}, dispatched: {is_dispatched})",
            self.full_name(),
            display_duration(self.timeout),
        );
        attempt
    }

    async fn attempt(self: &Arc<Self>, number: u32) -> AttemptResult {
        let Self { connectors, module, connector, action, request, .. } = &**self;
        let deadline = Instant::now() + self.timeout;
        let connecting =
            connectors.connect(module, connector, request.using.as_deref(), &action.scopes);
        let late = || timed_out(module.name(), self.timeout, &DispatchState::default());
        let connected = timeout_at(deadline, connecting).await.unwrap_or_else(|_| Err(late()));
        let connected = connected.map_err(|error| match &*error.code {
            BAD_CONNECTION => AttemptError::Rejected(error),
            _ => self.read_error(error),
        })?;
        let invalid = |issues: Vec<_>| AttemptError::Rejected(refusal(INVALID_INPUT, &issues));
        let input = self.input(&connected).map_err(invalid)?;
        if request.dry_run && action.effects == Effects::Write && !action.delegates_dry_run {
            return Err(AttemptError::Suppressed);
        }

        let attempt = Arc::new(Attempt { execution: Arc::clone(self), number, connected, input });
        let options = Options {
            using: attempt.connected.using.clone(),
            token: self.token.clone(),
            run: request.run.clone(),
            timeout: Some(deadline.saturating_duration_since(Instant::now())),
            redactor: Some(attempt.clone()),
            ..Options::default()
        };
        let caller = self.calls.caller(module, None).with_options(options);
        let params = match module.spec().is_replay() {
            true => attempt.args(),
            false => attempt.params(&attempt.input, &attempt.connected.values, self.key()),
        };
        let result = caller.call("invokeAction", params).await;
        let output = attempt.output(result.map_err(|error| self.read_error(error))?)?;
        Ok(match self.sensitive {
            Sensitive::Kept => output,
            Sensitive::Redacted => output.map(|output| attempt.result(&output)),
        })
    }

    /// The arguments, with their defaults and the idempotency key.
    fn input(&self, connected: &Connected) -> Result<Box<RawValue>, Vec<Issue>> {
        let mut input = self.request.input.clone().unwrap_or_else(|| json::object([]));
        if let Some((name, key)) = self.action.idempotency_input.as_ref().zip(self.key())
            && let Ok(mut keyed) = Object::deserialize(&*input)
        {
            if keyed.get(name).is_some() {
                let message = "is reserved for the key; give that as `idempotencyKey`".into();
                return Err(vec![Issue { path: format!("input.{name}"), message }]);
            }
            keyed.set(name, json::raw(key));
            input = json::raw(&keyed);
        }
        let scope = self.connector.scope(connected.overlay.as_deref());
        scope.input("input", &self.action.input, &input)
    }

    /// An error without `dispatched` is the module's own. The host's errors get reserved codes.
    fn read_error(&self, mut error: CallError) -> AttemptError {
        let Some(is_dispatched) = error.dispatched else {
            let declared = self.action.error(&error.code);
            if let Some(message) = declared.and_then(|declared| declared.message.as_ref()) {
                error.message = format!("{message} ({})", error.message);
            }
            let class = declared.map_or(ErrorClass::Unknown, |declared| declared.class);
            return AttemptError::Failed(Failure::Answered(class), error);
        };
        let undispatched = Failure::Undispatched { is_transient: error.retryable };
        let failure = if is_dispatched { Failure::Unacknowledged } else { undispatched };
        let (failure, code) = match &*error.code {
            code::CREDENTIAL_MISSING | code::CREDENTIAL_REFUSED => {
                (Failure::Undispatched { is_transient: false }, BAD_CONNECTION.into())
            }
            code::TIMEOUT => (failure, code::TIMEOUT.into()),
            other => (failure, format!("lf.{other}")),
        };
        AttemptError::Failed(failure, CallError { code, ..error })
    }

    fn key(&self) -> Option<&str> {
        self.action.idempotency_input.as_ref()?;
        self.request.idempotency_key.as_deref().or(self.generated_key.as_deref())
    }

    fn full_name(&self) -> String {
        format!("{}.{}", self.connector.name, self.name)
    }
}

/// What one attempt sends.
struct Attempt {
    execution: Arc<Execution>,
    number: u32,
    connected: Connected,
    input: Box<RawValue>,
}

impl Attempt {
    fn output(&self, result: Box<RawValue>) -> AttemptResult {
        let Execution { action, module, .. } = &*self.execution;
        let Some(output) = &action.output else { return Ok(None) };
        let strictness =
            if action.validated_output { Strictness::Valid } else { Strictness::Decodable };
        let checked = match module.spec().is_replay() {
            true => self.scope().redacted_output("output", output, strictness, &result),
            false => self.scope().output("output", output, strictness, &result),
        };
        let invalid = |error| AttemptError::Failed(Failure::InvalidOutput, error);
        checked.map(|_| Some(result)).map_err(|issues| invalid(refusal(INVALID_OUTPUT, &issues)))
    }

    fn params(&self, input: &RawValue, connection: &Object, key: Option<&str>) -> Box<RawValue> {
        let Execution { name, request, timeout, .. } = &*self.execution;
        let mut context = json!({
            "step": request.step.clone().unwrap_or_else(|| self.execution.full_name()),
            "attempt": self.number,
            "timeoutMs": u32::try_from(timeout.as_millis()).unwrap_or(u32::MAX),
            "dryRun": request.dry_run,
        });
        key.into_iter().for_each(|key| context["idempotencyKey"] = key.into());
        json::object([
            ("action", &*json::raw(name)),
            ("input", input),
            ("connection", &json::raw(connection)),
            ("context", &json::raw(&context)),
        ])
    }

    fn scope(&self) -> lf_config::schema::Scope<'_> {
        self.execution.connector.scope(self.connected.overlay.as_deref())
    }
}

impl Redactor for Attempt {
    fn secrets(&self) -> Vec<Secret> {
        let hidden = self.scope().redact(&self.execution.action.input, &self.input).hidden;
        hidden.into_iter().map(Secret::new).chain(self.connected.secrets.clone()).collect()
    }

    /// The connection is left out too, since it belongs to the deployment and not to the run.
    fn args(&self) -> Box<RawValue> {
        let Execution { action, generated_key, .. } = &*self.execution;
        let (mut input, mut key) =
            (self.scope().redact(&action.input, &self.input).value, self.execution.key());
        if let Some(name) = action.idempotency_input.as_ref().filter(|_| generated_key.is_some()) {
            let mut keyed = Object::deserialize(&*input).unwrap_or_default();
            keyed.set(name, json::raw(GENERATED));
            (input, key) = (json::raw(&keyed), Some(GENERATED));
        }
        self.params(&input, &Object::default(), key)
    }

    fn result(&self, result: &RawValue) -> Box<RawValue> {
        let redact = |output| self.scope().redact_output(output, result).value;
        self.execution.action.output.as_ref().map_or_else(|| result.to_owned(), redact)
    }
}

fn refusal(code: &str, issues: &[Issue]) -> CallError {
    let data = Some(json!({ "issues": issues }).into());
    CallError { data, ..CallError::new(code, Issue::list(issues)) }
}
