//! Runs an action: checks its connection and input, makes attempts, and tells how it ended.

use std::sync::Arc;
use std::time::Duration;

use lf_api::actions::{ActionOutcome, ActionRequest, ActionStatus, ErrorClass};
use lf_api::catalog::Effects;
use lf_base::json::Object;
use lf_base::suggest::hint;
use lf_base::{Secret, json};
use lf_call::dispatch;
use lf_call::dispatch::DispatchState;
use lf_call::modules::Module;
use lf_call::path::{Options, Redactor};
use lf_config::schema::{Issue, Strictness};
use lf_config::{Action, Connector};
use lf_protocol::{CallError, code, display_duration};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout_at};

use super::connection::UNFIT;
use super::outcome::{Mishap, classify, leaves_doubt, reissue};
use super::{Connected, Connectors};

const INVALID_INPUT: &str = "lf.invalid_input";
const INVALID_OUTPUT: &str = "invalid_output";
/// What a recording has for a key that was made up, and would never be the same again.
const MADE_UP: &str = "[generated]";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownAction(String);

/// One asking for an action, over all of its attempts.
struct Execution {
    connectors: Arc<Connectors>,
    module: Arc<Module>,
    connector: Arc<Connector>,
    name: String,
    action: Action,
    request: ActionRequest,
    /// For a keyed action whose caller gave none.
    made_up_key: Option<String>,
    timeout: Duration,
}

/// Why an attempt gave no success.
enum Stop {
    /// There was nothing fit to send, so it does not count as an attempt.
    Rejected(CallError),
    Suppressed,
    Failed(Mishap, CallError),
}

impl Connectors {
    /// `name` is `connector.action`. If this future is dropped, the attempt under way is the last.
    pub async fn act(
        self: &Arc<Self>,
        name: &str,
        request: ActionRequest,
    ) -> Result<ActionOutcome, UnknownAction> {
        let (module, connector, name, action) = self.find(name)?;
        let limit = module.spec().timeouts.call;
        let needs_key = action.idempotency_input.is_some() && request.idempotency_key.is_none();
        let execution = Execution {
            connectors: Arc::clone(self),
            made_up_key: needs_key.then(|| hex::encode(rand::random::<[u8; 16]>())),
            timeout: request.timeout.map_or(limit, |it| it.min(limit)),
            module,
            connector,
            name,
            action,
            request,
        };
        Ok(Arc::new(execution).run().await)
    }

    fn find(
        &self,
        name: &str,
    ) -> Result<(Arc<Module>, Arc<Connector>, String, Action), UnknownAction> {
        let mut names = Vec::new();
        for module in self.supervisor.modules() {
            let Some(connector) = module.spec().connector.clone() else { continue };
            let own = name.split_once('.').filter(|(prefix, _)| *prefix == connector.name);
            if let Some((name, action)) = own.and_then(|it| connector.actions.get_key_value(it.1)) {
                return Ok((module, Arc::clone(&connector), name.clone(), action.clone()));
            }
            names.extend(connector.actions.keys().map(|it| format!("{}.{it}", connector.name)));
        }
        let name = &name[..name.floor_char_boundary(100)];
        let names = Vec::from_iter(names.iter().map(String::as_str));
        Err(UnknownAction(format!("there is no action `{name}`; {}", hint(name, &names))))
    }
}

impl Execution {
    async fn run(self: Arc<Self>) -> ActionOutcome {
        let Action { effects, idempotency, retry, .. } = self.action;
        let (mut made, mut doubt) = (0, None);
        let (class, error) = loop {
            let attempt = tokio::spawn(Arc::clone(&self).logged_attempt(made + 1)).await;
            let lost = |it| {
                Stop::Failed(Mishap::Unacknowledged, CallError::new("lf.internal", format!("{it}")))
            };
            let (mishap, error) = match attempt.unwrap_or_else(|it| Err(lost(it))) {
                Ok(output) => {
                    return ActionOutcome {
                        output,
                        ..ActionOutcome::new(ActionStatus::Success, made + 1)
                    };
                }
                Err(Stop::Suppressed) => return ActionOutcome::new(ActionStatus::Suppressed, made),
                Err(Stop::Rejected(error)) => break (ErrorClass::Fatal, error),
                Err(Stop::Failed(mishap, error)) => (mishap, error),
            };
            made += 1;
            let class = classify(effects, mishap);
            doubt = (class == ErrorClass::Unknown).then(|| error.clone()).or(doubt);
            doubt = doubt.filter(|_| leaves_doubt(mishap));
            match reissue(idempotency, retry, made, class) {
                Some(pause) => sleep(pause).await,
                None => break (class, error),
            }
        };
        let (status, class, error) = match doubt {
            Some(doubt) => (ActionStatus::Ambiguous, ErrorClass::Unknown, doubt),
            None => (ActionStatus::Failure, class, error),
        };
        ActionOutcome {
            code: Some(error.code),
            class: Some(class),
            message: Some(error.message),
            details: error.data,
            idempotency_key: self.made_up_key.clone().filter(|_| made > 0),
            ..ActionOutcome::new(status, made)
        }
    }

    async fn logged_attempt(self: Arc<Self>, number: u32) -> Result<Option<Box<RawValue>>, Stop> {
        let attempt = self.attempt(number).await;
        let (ending, is_dispatched) = match &attempt {
            Ok(_) => ("success".into(), true),
            Err(Stop::Suppressed | Stop::Rejected(_)) => return attempt,
            Err(Stop::Failed(mishap, CallError { code, dispatched, .. })) => {
                let word = match classify(self.action.effects, *mishap) {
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

    async fn attempt(self: &Arc<Self>, number: u32) -> Result<Option<Box<RawValue>>, Stop> {
        let Self { connectors, module, connector, action, request, .. } = &**self;
        let deadline = Instant::now() + self.timeout;
        let connecting =
            connectors.connect(module, connector, request.using.as_deref(), &action.scopes);
        let late = || dispatch::timed_out(module.name(), self.timeout, &DispatchState::default());
        let connected = timeout_at(deadline, connecting).await.unwrap_or_else(|_| Err(late()));
        let connected = connected.map_err(|error| match &*error.code {
            UNFIT => Stop::Rejected(error),
            _ => self.read_error(error),
        })?;
        let input =
            self.input(&connected).map_err(|it| Stop::Rejected(refusal(INVALID_INPUT, &it)))?;
        if request.dry_run && action.effects == Effects::Write && !action.delegates_dry_run {
            return Err(Stop::Suppressed);
        }

        let attempt = Arc::new(Attempt { execution: Arc::clone(self), number, connected, input });
        let options = Options {
            using: attempt.connected.using.clone(),
            run: request.run.clone(),
            timeout: Some(deadline.saturating_duration_since(Instant::now())),
            is_internal: false,
            redactor: Some(attempt.clone()),
        };
        let caller = connectors.calls.caller(module, None).with_options(options);
        let params = if module.spec().is_replay() { attempt.args() } else { attempt.params() };
        let result = caller.call("invokeAction", params).await.map_err(|it| self.read_error(it))?;
        self.output(&attempt.connected, result)
            .map_err(|it| Stop::Failed(Mishap::InvalidOutput, refusal(INVALID_OUTPUT, &it)))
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
        self.connector.scope(connected.overlay.as_deref()).input(
            "input",
            &self.action.input,
            &input,
        )
    }

    fn output(
        &self,
        connected: &Connected,
        result: Box<RawValue>,
    ) -> Result<Option<Box<RawValue>>, Vec<Issue>> {
        let Some(output) = &self.action.output else { return Ok(None) };
        let promise =
            if self.action.validated_output { Strictness::Valid } else { Strictness::Decodable };
        let scope = self.connector.scope(connected.overlay.as_deref());
        match self.module.spec().is_replay() {
            true => scope.redacted_output("output", output, promise, &result),
            false => scope.output("output", output, promise, &result),
        }?;
        Ok(Some(result))
    }

    /// Only a failure that `lf` has found says whether it was dispatched. Those get reserved codes.
    fn read_error(&self, mut error: CallError) -> Stop {
        let Some(is_dispatched) = error.dispatched else {
            let declared = self.action.error(&error.code);
            if let Some(message) = declared.and_then(|it| it.message.as_ref()) {
                error.message = format!("{message} ({})", error.message);
            }
            let class = declared.map_or(ErrorClass::Unknown, |it| it.class);
            return Stop::Failed(Mishap::Answered(class), error);
        };
        let (mishap, code) = match &*error.code {
            code::CREDENTIAL_MISSING | code::CREDENTIAL_REFUSED => {
                (Mishap::Undispatched { may_pass: false }, UNFIT.into())
            }
            other => (
                match is_dispatched {
                    true => Mishap::Unacknowledged,
                    false => Mishap::Undispatched { may_pass: error.retryable },
                },
                if other == code::TIMEOUT { other.into() } else { format!("lf.{other}") },
            ),
        };
        Stop::Failed(mishap, CallError { code, ..error })
    }

    fn key(&self) -> Option<&str> {
        self.action.idempotency_input.as_ref()?;
        self.request.idempotency_key.as_deref().or(self.made_up_key.as_deref())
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
    fn params(&self) -> Box<RawValue> {
        self.params_with(&self.input, &self.connected.values, self.execution.key())
    }

    fn params_with(
        &self,
        input: &RawValue,
        connection: &Object,
        key: Option<&str>,
    ) -> Box<RawValue> {
        let Execution { name, request, timeout, .. } = &*self.execution;
        let mut context = json!({
            "step": request.step.clone().unwrap_or_else(|| self.execution.full_name()),
            "attempt": self.number,
            "timeoutMs": u32::try_from(timeout.as_millis()).unwrap_or(u32::MAX),
            "dryRun": request.dry_run,
        });
        key.into_iter().for_each(|key| context["idempotencyKey"] = key.into());
        let (name, connection, context) =
            (json::raw(name), json::raw(connection), json::raw(&context));
        json::object([
            ("action", &*name),
            ("input", input),
            ("connection", &connection),
            ("context", &context),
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

    /// Without the connection too, which belongs to the deployment and not to the run.
    fn args(&self) -> Box<RawValue> {
        let Execution { action, made_up_key, .. } = &*self.execution;
        let (mut input, mut key) =
            (self.scope().redact(&action.input, &self.input).value, self.execution.key());
        if let Some(name) = action.idempotency_input.as_ref().filter(|_| made_up_key.is_some()) {
            let mut keyed = Object::deserialize(&*input).unwrap_or_default();
            keyed.set(name, json::raw(MADE_UP));
            (input, key) = (json::raw(&keyed), Some(MADE_UP));
        }
        self.params_with(&input, &Object::default(), key)
    }

    fn result(&self, result: &RawValue) -> Box<RawValue> {
        let redact = |output| self.scope().redact_output(output, result).value;
        self.execution.action.output.as_ref().map_or_else(|| result.to_owned(), redact)
    }
}

fn refusal(code: &str, issues: &[Issue]) -> CallError {
    CallError {
        data: Some(json!({ "issues": issues }).into()),
        ..CallError::new(code, Issue::list(issues))
    }
}
