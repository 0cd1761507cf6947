//! A module's state, as its door and the application's route both serve it.

use hyper::body::Incoming;
use lf_protocol::slots::{KvCall, KvError, KvOp, Store};

use super::body;
use super::refusal::Refused;
use super::routes::encode;

/// Room for a value, the value that it is expected to replace, and a key.
const MAX_BODY: usize = 1024 * 1024;

pub async fn answer(store: &dyn Store, install: &str, body: Incoming) -> Result<Vec<u8>, Refused> {
    let op = KvOp::parse(&body::read(body, MAX_BODY).await?).map_err(|error| match error {
        KvError::TooLarge(_) => Refused::too_large(error),
        KvError::Malformed(_) => Refused::bad_request(error),
    })?;
    let answer = store.kv(KvCall { install: install.to_owned(), op }).await;
    encode(&answer.map_err(|it| Refused::store_failed(it.message))?)
}
