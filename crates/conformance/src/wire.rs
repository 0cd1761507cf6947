//! Calls that go straight to the module, so that a check sees what it really answers.

use std::cell::RefCell;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, StatusCode};
use lf_base::{Mask, Secret};
use lf_http::{Auth, AuthHeader, Endpoint, ExchangeError, Reply};
use lf_protocol::methods::Method;
use lf_protocol::{Answer, CallError, Request, TEAM_HEADER, display_duration};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::Plan;
use super::peer::Peer;
use super::report::{Checked, Miss};

const MAX_ANSWER: usize = 256 << 20;

/// A module's result, or its own error.
pub type Outcome = Result<Box<RawValue>, CallError>;

pub struct Wire {
    pub endpoint: Endpoint,
    /// The headers that carry the module's secret.
    pub signed_in: Vec<HeaderName>,
    pub mask: Mask,
    pub settings: Option<Box<RawValue>>,
    pub credential: RefCell<Option<Value>>,
    timeout: Duration,
    note: fn(&str),
}

impl Wire {
    /// Fails if a secret would go where others could read it.
    pub fn new(
        endpoint: Endpoint,
        auths: &[Auth],
        team: &str,
        plan: &Plan,
    ) -> anyhow::Result<Self> {
        let endpoint = endpoint.with_header(HeaderName::from_static(TEAM_HEADER), team.parse()?);
        let endpoint = auths.iter().try_fold(endpoint, Endpoint::with_auth)?;
        let header = |auth: &Auth| match &auth.header {
            AuthHeader::Bearer => AUTHORIZATION,
            AuthHeader::Named(name) => name.clone(),
        };
        let mask = plan.mask.clone();
        auths.iter().for_each(|auth| mask.learn(std::slice::from_ref(&auth.secret)));
        endpoint.hide_tokens_in(&mask);
        Ok(Self {
            endpoint,
            signed_in: auths.iter().map(header).collect(),
            mask,
            settings: None,
            credential: RefCell::default(),
            timeout: plan.timeout,
            note: plan.note,
        })
    }

    /// Gives up on `work` at the deadline of one call.
    pub async fn in_time<T>(
        &self,
        what: &str,
        work: impl Future<Output = Checked<T>>,
    ) -> Checked<T> {
        tokio::time::timeout(self.timeout, work).await.unwrap_or_else(|_| {
            let limit = display_duration(self.timeout);
            Err(Miss::fail(format_args!("{what} within {limit} (--timeout)"), "nothing"))
        })
    }

    /// Sends any body, with its headers as `edit` leaves them.
    pub async fn post(
        &self,
        what: &str,
        body: Bytes,
        edit: impl Fn(&mut HeaderMap),
    ) -> Checked<Reply> {
        let (endpoint, expected) = (&self.endpoint, format!("an answer to {what}"));
        let exchange = async {
            loop {
                let connection = endpoint.connect().await.map_err(|error| {
                    Miss::fail(format_args!("a connection to {}", endpoint.address()), error)
                })?;
                let mut request = endpoint.post(body.clone());
                edit(request.headers_mut());
                match endpoint.exchange(connection, request, MAX_ANSWER).await {
                    Err(ExchangeError::Unsent { reused: true }) => {}
                    reply => return reply.map_err(|error| Miss::fail(&expected, error)),
                }
            }
        };
        let reply = self.in_time(&expected, exchange).await?;
        if !reply.status.is_success() {
            // A server that refuses may leave the body unread, and the connection of no use.
            endpoint.disconnect();
        }
        Ok(reply)
    }

    /// Sends `request` with the install's settings and credential. The result is not checked.
    pub async fn send(&self, request: Request<'_>) -> Checked<Outcome> {
        let method = format!("`{}`", request.method);
        let credential = self.credential.borrow().as_ref().map(raw);
        let credential = credential.as_deref().filter(|_| request.method != "manifest");
        let body = Request { settings: self.settings.as_deref(), credential, ..request }.to_vec();
        let reply = self.post(&method, body.into(), |_| ()).await?;
        if reply.status != StatusCode::OK {
            return Err(Miss::fail(format_args!("HTTP 200 to {method}"), show(&reply)));
        }
        let answer = Answer::parse(&reply.body).map_err(|fault| {
            // Not the body: it may hold a changed credential, which is not yet known to be secret.
            Miss::fail(format_args!("an envelope in answer to {method}"), fault)
        })?;
        answer.credential_update.inspect(|update| self.absorb(update));
        Ok(match answer.outcome {
            Ok(result) => Ok(result.to_owned()),
            Err(error) => {
                Err(CallError::deserialize(error).map_err(|_| Miss::fail("an error", error))?)
            }
        })
    }

    /// The result of a call that must succeed.
    pub async fn ask<M: Method>(&self, params: M) -> Checked<M::Output> {
        self.attempt(params).await?.map_err(|error| refused(M::NAME, &error))
    }

    pub async fn attempt<M: Method>(&self, params: M) -> Checked<Result<M::Output, CallError>> {
        match self.call(M::NAME, &raw(&params)).await? {
            Ok(result) => read::<M>(&result).map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    /// A rotated token must serve the rest of the run, though it has nowhere to be kept.
    fn absorb(&self, update: &RawValue) {
        let update = Value::deserialize(update).unwrap_or_default();
        let Some(changed) = update["fields"].as_object() else { return };
        let secrets = changed.values().filter_map(Value::as_str).map(|it| Secret::new(it.into()));
        self.mask.learn(&secrets.collect::<Vec<_>>());
        let mut credential = self.credential.borrow_mut();
        if let Some(fields) = credential.as_mut().and_then(|it| it["fields"].as_object_mut()) {
            fields.extend(changed.clone());
            (self.note)("the module changed its credential, and the change ends with this run");
        }
    }
}

impl Peer for Wire {
    fn call<'a>(
        &'a self,
        method: &'a str,
        params: &'a RawValue,
    ) -> LocalBoxFuture<'a, Checked<Outcome>> {
        async move {
            let outcome = self.send(Request::new(method, params)).await?;
            outcome.as_deref().map_or(Ok(()), |result| check_result(method, result))?;
            Ok(outcome)
        }
        .boxed_local()
    }
}

pub fn check_result(method: &str, result: &RawValue) -> Checked<()> {
    let checked = lf_protocol::signature(method).map_or(Ok(()), |it| it.check_result(result));
    checked
        .map_err(|fault| Miss::fail(format_args!("a result of the right shape ({fault})"), result))
}

pub fn read<M: Method>(result: &RawValue) -> Checked<M::Output> {
    serde_path_to_error::deserialize(result)
        .map_err(|fault| Miss::fail(format_args!("a result of `{}` ({fault})", M::NAME), result))
}

pub fn refused(method: &str, error: &CallError) -> Miss {
    Miss::fail(format_args!("`{method}` to succeed"), format_args!("the error {error}"))
}

/// The error that a call had to end with.
pub fn error_of(outcome: Outcome, code: &str) -> Checked<CallError> {
    let expected = format!("the error {code}");
    match outcome {
        Err(error) if error.code == code => Ok(error),
        Err(error) => Err(Miss::fail(expected, format_args!("the error {error}"))),
        Ok(result) => Err(Miss::fail(expected, format_args!("the result {result}"))),
    }
}

pub fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).unwrap_or_default()
}

pub fn show(reply: &Reply) -> String {
    format!("HTTP {} {}", reply.status.as_u16(), String::from_utf8_lossy(&reply.body).trim())
}
