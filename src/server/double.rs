//! Serves a replay: as the host double, or as the module that it stands in for.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use lf_base::{Secret, json};
use lf_conformance::replay::{Divergence, RecordedModule, Replay, ReplayRequest, Verdict};
use percent_encoding::percent_decode_str;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::refusal::Refused;
use super::routes::{json_text, shows};
use super::{LAST_WRITES, Listener, Routes, Serving, body};

const MAX_BODY: usize = 128 << 20;

pub struct Double {
    pub replay: Replay,
    pub recorded_module: Option<RecordedModule>,
    pub token: Option<Secret>,
}

impl Double {
    /// Answers until `stop`, and then judges.
    pub async fn serve(self, listener: Listener, stop: impl Future<Output = ()>) -> Verdict {
        let double = Arc::new(self);
        let serving = Serving {
            routes: Routes::Double(Arc::clone(&double)).into(),
            finishing: watch::Sender::new(false),
        };
        let _listening = serving.spawn(listener);
        stop.await;
        let verdict = double.replay.verdict();
        serving.finishing.send_replace(true);
        let _ = tokio::time::timeout(LAST_WRITES, serving.finishing.closed()).await;
        verdict
    }

    pub(super) async fn answer(&self, request: Request<Incoming>) -> Result<Response, Refused> {
        let (head, body) = request.into_parts();
        if self.token.as_ref().is_some_and(|token| !shows(&head.headers, token)) {
            return Err(Refused::unauthorized("send MODULE_TOKEN as a bearer"));
        }
        if head.method != Method::POST {
            return Err(Refused::wrong_method());
        }
        if let Some(recorded_module) = &self.recorded_module {
            let answer =
                recorded_module.answer(&self.replay, &body::read(body, MAX_BODY).await?).await;
            return Ok(json_text(answer.map_err(Refused::bad_request)?).into_response());
        }
        let decode = |it| percent_decode_str(it).decode_utf8_lossy().into_owned();
        let outcome = match head.uri.path().split('/').collect::<Vec<_>>()[1..] {
            ["host", family, method] => {
                let args = args(&body::read(body, MAX_BODY).await?)?;
                self.ask(ReplayRequest { family: decode(family), method: decode(method), args })
                    .await
            }
            ["end"] => {
                let ending = body::json(axum::body::Body::new(body), MAX_BODY).await?;
                self.replay.end(&ending).map(|()| json::object([]))
            }
            _ => return Err(Refused::not_found("post to /host/<family>/<method>")),
        };
        Ok(match outcome {
            Ok(answer) => Json(answer).into_response(),
            Err(Divergence(why)) => {
                (StatusCode::CONFLICT, Json(json!({ "divergence": why }))).into_response()
            }
        })
    }

    async fn ask(&self, asked: ReplayRequest) -> Result<Box<RawValue>, Divergence> {
        let counterpart = self.replay.ask(asked).await?;
        let error = counterpart.error.as_ref().map(json::raw);
        let keys = [("answer", counterpart.answer.as_deref()), ("error", error.as_deref())];
        Ok(json::object(keys.into_iter().filter_map(|(key, value)| Some((key, value?)))))
    }
}

/// No body is a request without args.
fn args(body: &[u8]) -> Result<Box<RawValue>, Refused> {
    match json::without_bom(body).trim_ascii() {
        [] => Ok(Box::default()),
        body => serde_json::from_slice(body)
            .map_err(|error| Refused::bad_request(format_args!("the body is not JSON: {error}"))),
    }
}
