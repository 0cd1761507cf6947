//! Calls that go straight to the module, so that a check sees what it really answers.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, StatusCode};
use lf_base::json::raw;
use lf_base::{Mask, Secret};
use lf_call::modules::HOST_RELEASE;
use lf_http::{Auth, AuthHeader, Endpoint, Reply, SendError};
use lf_protocol::methods::Method;
use lf_protocol::{Answer, CallError, Request, TEAM_HEADER, display_duration};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::report::{CheckError, CheckResult, ensure, fail};
use crate::run::Plan;

const MAX_ANSWER: usize = 256 << 20;

/// A module's result, or its own error.
pub type Outcome<T = Box<RawValue>> = Result<T, CallError>;
pub type CallFuture<'a> = BoxFuture<'a, CheckResult<Outcome>>;

/// Anything that answers calls: a process, an address, or a bundled module in this process.
pub trait Peer: Sync {
    /// Sends `params` unchecked, once, with the install's settings and within a deadline.
    ///
    /// The outer error means that there was no answer, or one that breaks the protocol. The inner
    /// error is the module's own. A result has been checked against the method's signature.
    fn call_raw<'a>(&'a self, method: &'a str, params: &'a RawValue) -> CallFuture<'a>;

    /// Whether the module is one of lf's own, which promise more than their contracts ask.
    fn is_bundled(&self) -> bool {
        false
    }
}

pub struct ModuleClient {
    pub endpoint: Endpoint,
    /// The headers that carry the module's secret.
    pub auth_headers: Vec<HeaderName>,
    pub mask: Mask,
    pub settings: Option<Box<RawValue>>,
    pub inbound: Option<Box<RawValue>>,
    pub credential: Mutex<Option<Value>>,
    pub is_bundled: bool,
    timeout: Duration,
}

impl ModuleClient {
    /// Fails if a secret would go where others could read it.
    pub fn new(target: Endpoint, auths: &[Auth], team: &str, plan: &Plan) -> anyhow::Result<Self> {
        let endpoint = target.with_header(HeaderName::from_static(TEAM_HEADER), team.parse()?);
        let endpoint = auths.iter().try_fold(endpoint, Endpoint::with_auth)?;
        let header = |auth: &Auth| match &auth.header {
            AuthHeader::Bearer => AUTHORIZATION,
            AuthHeader::Named(name) => name.clone(),
        };
        auths.iter().for_each(|auth| plan.mask.learn(std::slice::from_ref(&auth.secret)));
        endpoint.hide_tokens_in(&plan.mask);
        Ok(Self {
            endpoint,
            auth_headers: auths.iter().map(header).collect(),
            mask: plan.mask.clone(),
            settings: None,
            inbound: None,
            credential: Mutex::default(),
            is_bundled: false,
            timeout: plan.timeout,
        })
    }

    /// Gives up on `work` at the deadline of one call.
    pub async fn with_timeout<F: Future>(&self, what: &str, work: F) -> CheckResult<F::Output> {
        let expected = format!("{what} within {} (--timeout)", display_duration(self.timeout));
        tokio::time::timeout(self.timeout, work).await.or_else(|_| fail(expected, "nothing"))
    }

    /// Sends any body, after `edit` has changed the headers.
    pub async fn post(
        &self,
        what: &str,
        body: Bytes,
        edit: impl Fn(&mut HeaderMap),
    ) -> CheckResult<Reply> {
        let (endpoint, expected) = (&self.endpoint, format!("an answer to {what}"));
        let request = || {
            let mut request = endpoint.post(body.clone());
            edit(request.headers_mut());
            request
        };
        let reply = match self.with_timeout(&expected, endpoint.send(request, MAX_ANSWER)).await? {
            Err(SendError::Connect(error)) => {
                fail(format_args!("a connection to {}", endpoint.address()), error)
            }
            reply => reply.or_else(|error| fail(expected, error)),
        }?;
        if !reply.status.is_success() {
            // A server that refuses may leave the body unread, which makes the connection unusable.
            endpoint.disconnect();
        }
        Ok(reply)
    }

    /// Sends `request` with the install's settings and credential. The result is not checked.
    pub async fn send_request(&self, request: Request<'_>) -> CheckResult<Outcome> {
        let method = format!("`{}`", request.method);
        let credential = self.credential.lock().as_ref().map(raw);
        let credential = credential.as_deref().filter(|_| request.method != "manifest");
        // A module's kind is not known before its manifest is, and other kinds ignore the release.
        let (settings, host_release) = (self.settings.as_deref(), Some(HOST_RELEASE));
        let inbound = self.inbound.as_deref();
        let body = Request { settings, credential, host_release, inbound, ..request }.to_vec();
        let reply = self.post(&method, body.into(), |_| ()).await?;
        expect_status(&reply, StatusCode::OK, &format!("HTTP 200 to {method}"))?;
        // The body is not shown: it may hold a changed credential that is not masked yet.
        let answer = Answer::parse(&reply.body)
            .or_else(|fault| fail(format_args!("an envelope in answer to {method}"), fault))?;
        answer.credential_update.inspect(|update| self.update_credential(update));
        match answer.outcome {
            Ok(result) => Ok(Ok(result.to_raw().to_owned())),
            Err(error) => CallError::deserialize(error).map(Err).or(fail("an error", error)),
        }
    }

    pub async fn send(&self, method: &str, params: &impl Serialize) -> CheckResult<Outcome> {
        self.send_request(Request::new(method, &raw(params))).await
    }

    /// The result of a call that must succeed.
    pub async fn call<M: Method>(&self, params: M) -> CheckResult<M::Output> {
        self.try_call(params).await?.map_err(|error| refused(M::NAME, &error))
    }

    pub async fn try_call<M: Method>(&self, params: M) -> CheckResult<Outcome<M::Output>> {
        match self.send(M::NAME, &params).await? {
            Ok(result) => read::<M>(&result).map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Uses a rotated token for the rest of the run.
    fn update_credential(&self, update: &RawValue) {
        let update = Value::deserialize(update).unwrap_or_default();
        let Some(changed) = update["fields"].as_object() else { return };
        let texts = changed.values().filter_map(Value::as_str);
        self.mask.learn(&Vec::from_iter(texts.map(|text| Secret::new(text.into()))));
        let mut credential = self.credential.lock();
        let fields = credential.as_mut().and_then(|value| value["fields"].as_object_mut());
        let Some(fields) = fields else { return };
        fields.extend(changed.clone());
    }
}

impl Peer for ModuleClient {
    fn is_bundled(&self) -> bool {
        self.is_bundled
    }

    fn call_raw<'a>(&'a self, method: &'a str, params: &'a RawValue) -> CallFuture<'a> {
        Box::pin(async move {
            let outcome = self.send_request(Request::new(method, params)).await?;
            outcome.as_deref().map_or(Ok(()), |result| check_result(method, result))?;
            Ok(outcome)
        })
    }
}

fn check_result(method: &str, result: &RawValue) -> CheckResult<()> {
    let Some(signature) = lf_protocol::signature(method) else { return Ok(()) };
    let checked = signature.check_result(result);
    checked.or_else(|fault| fail(format_args!("a result of the right shape ({fault})"), result))
}

/// Checks `result` against the method's signature, and parses it.
pub fn read<M: Method>(result: &RawValue) -> CheckResult<M::Output> {
    check_result(M::NAME, result)?;
    serde_path_to_error::deserialize(result)
        .or_else(|fault| fail(format_args!("a result of `{}` ({fault})", M::NAME), result))
}

pub fn refused(method: &str, error: &CallError) -> CheckError {
    CheckError::fail(format_args!("`{method}` to succeed"), format_args!("the error {error}"))
}

/// Checks that the call failed with `code`, and returns the error.
pub fn error_of(outcome: Outcome, code: &str) -> CheckResult<CallError> {
    let expected = format!("the error {code}");
    match outcome {
        Err(error) if error.code == code => Ok(error),
        Err(error) => fail(expected, format_args!("the error {error}")),
        Ok(result) => fail(expected, format_args!("the result {result}")),
    }
}

pub fn expect_status(reply: &Reply, status: StatusCode, expected: &str) -> CheckResult<()> {
    let (code, body) = (reply.status.as_u16(), String::from_utf8_lossy(&reply.body));
    ensure(reply.status == status, expected, format_args!("HTTP {code} {}", body.trim()))
}
