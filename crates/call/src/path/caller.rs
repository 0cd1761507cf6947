//! The calls that the host makes for its own features. They take the same path as an application's.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use lf_protocol::methods::Method;
use lf_protocol::{Answer, CallError, Request, code};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::{CallPath, Options};
use crate::dispatch::{refusal, unavailable};
use crate::modules::Module;

/// One module, called as one connection.
#[derive(Clone)]
pub struct Caller {
    path: Arc<CallPath>,
    pub module: Arc<Module>,
    pub options: Options,
}

impl CallPath {
    pub fn caller(self: &Arc<Self>, module: &Arc<Module>, using: Option<&str>) -> Caller {
        let using = using.map(str::to_owned);
        let options = Options { using, is_internal: true, ..Options::default() };
        Caller { path: Arc::clone(self), module: Arc::clone(module), options }
    }
}

impl Caller {
    pub fn with_options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Calls `method` with params and a result that stay JSON text.
    pub async fn call(
        &self,
        method: &str,
        params: Box<RawValue>,
    ) -> Result<Box<RawValue>, CallError> {
        self.ask(method, &params).await
    }

    /// Passes on a request that arrived in an envelope, and returns the body of its answer.
    pub async fn forward(&self, body: Bytes) -> Result<Bytes, lf_protocol::Malformed> {
        self.path.forward(&self.module, body, self.options.clone(), HeaderMap::new()).await
    }

    pub async fn typed<M: Method>(&self, params: &M) -> Result<M::Output, CallError> {
        self.ask(M::NAME, params).await
    }

    /// For params or a result with payloads in them, which must stay text.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &impl Serialize,
    ) -> Result<T, CallError> {
        let body = Request::new(method, &encode(params)?).to_vec().into();
        let body = self.send(body).await?;
        let answer = Answer::parse(&body).map_err(|it| self.invalid_result(method, it))?;
        match answer.outcome {
            Ok(result) => self.decode(method, result),
            Err(error) => {
                let retry_after = answer.retry_after.map(Duration::from_secs_f64);
                let cost = answer.cost.and_then(|cost| serde_json::from_str(cost.get()).ok());
                Err(CallError { retry_after, cost, ..self.decode(method, error)? })
            }
        }
    }

    /// What the module says of itself, asked once for each connection until the module restarts.
    pub async fn cached<M: Method>(&self, params: &M) -> Result<M::Output, CallError> {
        // What a recording holds must not depend on what the host happened to know already.
        let is_on_record = self.path.recorder.get().is_some() || self.module.spec().is_replay();
        if is_on_record && !self.options.is_internal {
            return self.typed(params).await;
        }
        let serving = self.module.view().serving.first().cloned();
        let instance = match serving {
            Some(instance) => instance,
            None => self.module.ready().await.map_err(unavailable)?,
        };
        let question = format!("{:?} {} {}", self.options.using, M::NAME, encode(params)?);
        let answer = match instance.answers.get(&question) {
            Some(answer) => answer,
            None => {
                let answer: Box<RawValue> = self.ask(M::NAME, params).await?;
                instance.answers.insert(question, answer.into())
            }
        };
        self.decode(M::NAME, &answer)
    }

    async fn send(&self, body: Bytes) -> Result<Bytes, CallError> {
        let call = self.path.forward(&self.module, body, self.options.clone(), HeaderMap::new());
        call.await.map_err(|it| refusal(code::BAD_REQUEST, it))
    }

    fn decode<T: DeserializeOwned>(&self, method: &str, json: &RawValue) -> Result<T, CallError> {
        T::deserialize(json).map_err(|it| self.invalid_result(method, it))
    }

    pub fn invalid_result(&self, method: &str, problem: impl std::fmt::Display) -> CallError {
        let message =
            format!("module `{}` answered `{method}` wrongly: {problem}", self.module.name());
        CallError { dispatched: Some(true), ..CallError::new(code::INVALID_RESULT, message) }
    }
}

fn encode(params: &impl Serialize) -> Result<Box<RawValue>, CallError> {
    to_raw_value(params).map_err(|it| refusal(code::BAD_REQUEST, it))
}
