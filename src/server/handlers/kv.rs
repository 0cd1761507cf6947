//! Serves a module's state, both at its `kv` door and at the application's route.

use bytes::Bytes;
use hyper::body::Incoming;
use lf_protocol::slots::{KvCall, KvOp, Store};

use crate::server::body;
use crate::server::error::ApiError;

/// Room for a value, the value that it is expected to replace, and a key.
const MAX_BODY: usize = 1024 * 1024;

pub async fn answer(store: &dyn Store, install: &str, body: Incoming) -> Result<Bytes, ApiError> {
    let op = KvOp::parse(&body::read(body, MAX_BODY).await?)?;
    let answer = store.kv(KvCall { install: install.to_owned(), op }).await;
    let answer = answer.map_err(|error| ApiError::store_failed(error.message))?;
    serde_json::to_vec(&answer).map(Bytes::from).map_err(ApiError::internal)
}
