//! Serves a replay: a recording answers in place of the host, or in place of one module.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use http::{Method, Request, StatusCode};
use lf_base::{Secret, json};
use lf_conformance::replay::{Divergence, RecordedModule, Replay, ReplayRequest, Verdict};
use percent_encoding::percent_decode_str;
use serde_json::json;
use serde_json::value::RawValue;

use super::accept::Serving;
use super::auth::has_bearer;
use super::body::{self, RequestBody};
use super::response::{ApiError, json_text};
use super::router::Routes;
use super::socket::Listener;

const MAX_BODY: usize = 128 << 20;

pub struct Double {
    pub replay: Replay,
    pub recorded_module: Option<RecordedModule>,
    pub token: Option<Secret>,
}

impl Double {
    /// Answers until `stop`, and then says whether the requests matched the recording.
    pub async fn serve(self, listener: Listener, stop: impl Future<Output = ()>) -> Verdict {
        let double = Arc::new(self);
        let shared = Arc::clone(&double);
        let respond = move |request| Arc::clone(&shared).answer(request).boxed();
        let serving = Serving::new(Routes::Other(Box::new(respond)));
        let _listening = serving.spawn(listener);
        stop.await;
        let verdict = double.replay.verdict();
        serving.finish().await;
        verdict
    }

    async fn answer(self: Arc<Self>, request: Request<RequestBody>) -> Result<Response, ApiError> {
        let (head, body) = request.into_parts();
        if self.token.as_ref().is_some_and(|token| !has_bearer(&head.headers, token)) {
            return Err(ApiError::unauthorized("send MODULE_TOKEN as a bearer"));
        }
        if head.method != Method::POST {
            return Err(ApiError::wrong_method());
        }
        if let Some(module) = &self.recorded_module {
            let answer = module.answer(&self.replay, &body::read(body, MAX_BODY).await?).await;
            return Ok(json_text(answer.map_err(ApiError::bad_request)?).into_response());
        }
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let outcome = match head.uri.path().split('/').collect::<Vec<_>>()[1..] {
            ["host", family, method] => {
                let args = body::parse(&body::read(body, MAX_BODY).await?, b"null")?.to_owned();
                let request =
                    ReplayRequest { family: decode(family), method: decode(method), args };
                self.ask(request).await
            }
            ["end"] => {
                let ending = body::json(&body::read(body, MAX_BODY).await?)?;
                self.replay.end(&ending).map(|()| json::object([]))
            }
            _ => return Err(ApiError::not_found("post to /host/<family>/<method>")),
        };
        let diverged = |Divergence(why)| (StatusCode::CONFLICT, Json(json!({ "divergence": why })));
        Ok(outcome.map(Json).map_err(diverged).into_response())
    }

    async fn ask(&self, request: ReplayRequest) -> Result<Box<RawValue>, Divergence> {
        let counterpart = self.replay.ask(request).await?;
        let error = counterpart.error.as_ref().map(json::raw);
        let keys = [("answer", counterpart.answer.as_deref()), ("error", error.as_deref())];
        Ok(json::object(keys.into_iter().filter_map(|(key, value)| Some((key, value?)))))
    }
}
