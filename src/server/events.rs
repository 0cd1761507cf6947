//! The routes by which an application gets its receipts and makes its awaits.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::routing::{get, post};
use http::Uri;
use lf_api::awaits::{Await, AwaitRequest};
use lf_api::receipts::{Receipt, ReceiptPage, ReceiptState};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::body;
use super::refusal::Refused;
use super::routes::{Segment, Table, query};
use crate::host::Host;

const MAX_BODY: usize = 1 << 20;

type Shared = State<Arc<Host>>;
type Answer<T> = Result<Json<T>, Refused>;

pub fn routes() -> Table {
    vec![
        ("/v1/listens/{name}/claim", post(claim)),
        ("/v1/listens/{name}/ack", post(ack)),
        ("/v1/listens/{name}/nack", post(nack)),
        ("/v1/listens/{name}/replay", post(replay_dead)),
        ("/v1/listens/{name}/discard", post(discard_all)),
        ("/v1/events", get(list)),
        ("/v1/events/{id}", get(show)),
        ("/v1/events/{id}/replay", post(replay)),
        ("/v1/events/{id}/discard", post(discard)),
        ("/v1/awaits", post(begin_await)),
        ("/v1/awaits/{id}", get(watch_await).delete(cancel_await)),
    ]
}

#[derive(Serialize)]
struct Claimed {
    receipts: Vec<Receipt>,
}

async fn claim(host: Shared, Segment(name): Segment, body: Body) -> Answer<Claimed> {
    Ok(Json(Claimed {
        receipts: host.features.events.claim(&name, body::json(body, MAX_BODY).await?).await?,
    }))
}

async fn ack(host: Shared, Segment(name): Segment, body: Body) -> Answer<Value> {
    Ok(Json(
        json!({ "settled": host.features.events.ack(&name, body::json(body, MAX_BODY).await?).await? }),
    ))
}

async fn nack(host: Shared, Segment(name): Segment, body: Body) -> Answer<Value> {
    Ok(Json(
        json!({ "settled": host.features.events.nack(&name, body::json(body, MAX_BODY).await?).await? }),
    ))
}

async fn replay_dead(host: Shared, Segment(name): Segment) -> Answer<Value> {
    Ok(moved(
        host.features
            .events
            .move_receipts(&name, ReceiptState::Dead, ReceiptState::Pending)
            .await?,
    ))
}

async fn discard_all(host: Shared, Segment(name): Segment, uri: Uri) -> Answer<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Which {
        state: ReceiptState,
    }

    let Which { state } = query(&uri)?;
    Ok(moved(host.features.events.move_receipts(&name, state, ReceiptState::Done).await?))
}

async fn list(host: Shared, uri: Uri) -> Answer<ReceiptPage> {
    Ok(Json(host.features.events.list(query(&uri)?).await?))
}

async fn show(host: Shared, Segment(id): Segment) -> Answer<Receipt> {
    Ok(Json(host.features.events.receipt(&id).await?))
}

async fn replay(host: Shared, Segment(id): Segment) -> Answer<Value> {
    Ok(moved(host.features.events.move_receipt(&id, ReceiptState::Pending).await?))
}

async fn discard(host: Shared, Segment(id): Segment) -> Answer<Value> {
    Ok(moved(host.features.events.move_receipt(&id, ReceiptState::Done).await?))
}

fn moved(count: u64) -> Json<Value> {
    Json(json!({ "moved": count }))
}

async fn begin_await(host: Shared, body: Body) -> Answer<Await> {
    let request: AwaitRequest = body::json(body, MAX_BODY).await?;
    Ok(Json(host.features.events.begin_await(&host.modules.get(&request.module)?, request).await?))
}

async fn watch_await(host: Shared, Segment(id): Segment, uri: Uri) -> Answer<Await> {
    let lf_api::awaits::AwaitQuery { wait } = query(&uri)?;
    Ok(Json(host.features.events.watch_await(&id, wait).await?))
}

async fn cancel_await(host: Shared, Segment(id): Segment) -> Answer<Await> {
    Ok(Json(host.features.events.cancel_await(&id).await?))
}
