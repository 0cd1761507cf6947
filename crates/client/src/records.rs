//! What a module holds, and writes to it.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use lf_api::catalog::Catalog;
use lf_api::writes::{Write, Written};
use lf_protocol::CallError;
use serde::Deserialize;

use super::{Error, Module, decode};

/// The body of a write that failed in one of its calls.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    error: String,
    message: String,
    #[serde(default)]
    retryable: bool,
    dispatched: Option<bool>,
    retry_after: Option<f64>,
}

impl Module {
    /// Its types with their fields and edges, its plugins and its events.
    pub async fn catalog(&self) -> Result<Catalog, Error> {
        self.client.ask(Method::GET, &self.target("/catalog")?).await
    }

    /// Updates the record that matches, or else creates one. It fails as a call does, with
    /// [`Error::Call`], so [`Error::is_outcome_unknown`] says whether a record may have been written.
    pub async fn write(&self, write: &Write) -> Result<Written, Error> {
        let body = Bytes::from(serde_json::to_vec(write).map_err(Error::json)?);
        let request = self.client.request(Method::POST, &self.target("/write")?, body)?;
        let reply = self.client.exchange(request).await?;
        if reply.status.is_success() {
            return decode(&reply.body);
        }
        let is_of_a_call = matches!(
            reply.status,
            StatusCode::BAD_REQUEST | StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE
        );
        match decode(&reply.body) {
            Ok(Failure { error, message, retryable, dispatched, retry_after }) if is_of_a_call => {
                let retry_after = retry_after.and_then(|it| Duration::try_from_secs_f64(it).ok());
                Err(CallError {
                    retryable,
                    dispatched,
                    retry_after,
                    ..CallError::new(error, message)
                }
                .into())
            }
            _ => Err(Error::refused(&reply)),
        }
    }
}
