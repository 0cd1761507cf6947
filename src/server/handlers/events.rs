//! The routes by which an application gets its receipts and makes its awaits.

use axum::Json;
use lf_api::awaits::{Await, AwaitQuery, AwaitRequest};
use lf_api::receipts::ReceiptState::{Dead, Done, Pending};
use lf_api::receipts::{
    ClaimRequest, Claimed, Claims, DiscardQuery, Moved, Receipt, ReceiptPage, ReceiptQuery, Settled,
};
use lf_features::events::Events;

use crate::host::ModuleCommands;
use crate::server::extract::{JsonBody, Query, Segment};
use crate::server::response::JsonResult;
use crate::server::state::Part;

const MAX_BODY: usize = 1 << 20;

pub async fn claim(
    events: Part<Events>,
    Segment(listen): Segment,
    body: JsonBody<ClaimRequest>,
) -> JsonResult<Claimed> {
    Ok(Json(Claimed { receipts: events.claim(&listen, body.read_up_to(MAX_BODY).await?).await? }))
}

pub async fn ack(
    events: Part<Events>,
    Segment(listen): Segment,
    body: JsonBody<Claims>,
) -> JsonResult<Settled> {
    Ok(Json(Settled { settled: events.ack(&listen, body.read_up_to(MAX_BODY).await?).await? }))
}

pub async fn nack(
    events: Part<Events>,
    Segment(listen): Segment,
    body: JsonBody<Claims>,
) -> JsonResult<Settled> {
    Ok(Json(Settled { settled: events.nack(&listen, body.read_up_to(MAX_BODY).await?).await? }))
}

pub async fn replay_dead(events: Part<Events>, Segment(listen): Segment) -> JsonResult<Moved> {
    Ok(Json(Moved { moved: events.move_receipts(&listen, Dead, Pending).await? }))
}

pub async fn discard_all(
    events: Part<Events>,
    Segment(listen): Segment,
    Query(query): Query<DiscardQuery>,
) -> JsonResult<Moved> {
    Ok(Json(Moved { moved: events.move_receipts(&listen, query.state, Done).await? }))
}

pub async fn list(
    events: Part<Events>,
    Query(query): Query<ReceiptQuery>,
) -> JsonResult<ReceiptPage> {
    Ok(Json(events.list(query).await?))
}

pub async fn receipt(events: Part<Events>, Segment(id): Segment) -> JsonResult<Receipt> {
    Ok(Json(events.receipt(&id).await?))
}

pub async fn replay(events: Part<Events>, Segment(id): Segment) -> JsonResult<Moved> {
    Ok(Json(Moved { moved: events.move_receipt(&id, Pending).await? }))
}

pub async fn discard(events: Part<Events>, Segment(id): Segment) -> JsonResult<Moved> {
    Ok(Json(Moved { moved: events.move_receipt(&id, Done).await? }))
}

pub async fn create_await(
    events: Part<Events>,
    modules: Part<ModuleCommands>,
    body: JsonBody<AwaitRequest>,
) -> JsonResult<Await> {
    let request = body.read_up_to(MAX_BODY).await?;
    Ok(Json(events.begin_await(&modules.get(&request.module)?, request).await?))
}

pub async fn get_await(
    events: Part<Events>,
    Segment(id): Segment,
    Query(query): Query<AwaitQuery>,
) -> JsonResult<Await> {
    Ok(Json(events.watch_await(&id, query.wait).await?))
}

pub async fn cancel_await(events: Part<Events>, Segment(id): Segment) -> JsonResult<Await> {
    Ok(Json(events.cancel_await(&id).await?))
}
