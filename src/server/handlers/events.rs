//! The routes by which an application gets its receipts and makes its awaits.

use axum::Json;
use lf_api::awaits::{Await, AwaitQuery, AwaitRequest};
use lf_api::receipts::ReceiptState::{Dead, Done, Pending};
use lf_api::receipts::{
    ClaimRequest, Claimed, Claims, DiscardQuery, Moved, Receipt, ReceiptPage, ReceiptQuery, Settled,
};
use lf_features::awaits::Awaits;
use lf_features::receipts::Receipts;

use crate::host::ModuleCommands;
use crate::server::extract::{JsonBody, Query, Segment};
use crate::server::response::JsonResult;
use crate::server::state::Part;

const MAX_BODY: usize = 1 << 20;

pub async fn claim(
    receipts: Part<Receipts>,
    Segment(listen): Segment,
    body: JsonBody<ClaimRequest>,
) -> JsonResult<Claimed> {
    Ok(Json(Claimed { receipts: receipts.claim(&listen, body.read_up_to(MAX_BODY).await?).await? }))
}

pub async fn ack(
    receipts: Part<Receipts>,
    Segment(listen): Segment,
    body: JsonBody<Claims>,
) -> JsonResult<Settled> {
    Ok(Json(Settled { settled: receipts.ack(&listen, body.read_up_to(MAX_BODY).await?).await? }))
}

pub async fn nack(
    receipts: Part<Receipts>,
    Segment(listen): Segment,
    body: JsonBody<Claims>,
) -> JsonResult<Settled> {
    Ok(Json(Settled { settled: receipts.nack(&listen, body.read_up_to(MAX_BODY).await?).await? }))
}

pub async fn replay_dead(receipts: Part<Receipts>, Segment(listen): Segment) -> JsonResult<Moved> {
    Ok(Json(Moved { moved: receipts.move_all(&listen, Dead, Pending).await? }))
}

pub async fn discard_all(
    receipts: Part<Receipts>,
    Segment(listen): Segment,
    Query(query): Query<DiscardQuery>,
) -> JsonResult<Moved> {
    Ok(Json(Moved { moved: receipts.move_all(&listen, query.state, Done).await? }))
}

pub async fn list(
    receipts: Part<Receipts>,
    Query(query): Query<ReceiptQuery>,
) -> JsonResult<ReceiptPage> {
    Ok(Json(receipts.list(query).await?))
}

pub async fn receipt(receipts: Part<Receipts>, Segment(id): Segment) -> JsonResult<Receipt> {
    Ok(Json(receipts.get(&id).await?))
}

pub async fn replay(receipts: Part<Receipts>, Segment(id): Segment) -> JsonResult<Moved> {
    Ok(Json(Moved { moved: receipts.move_one(&id, Pending).await? }))
}

pub async fn discard(receipts: Part<Receipts>, Segment(id): Segment) -> JsonResult<Moved> {
    Ok(Json(Moved { moved: receipts.move_one(&id, Done).await? }))
}

pub async fn create_await(
    awaits: Part<Awaits>,
    modules: Part<ModuleCommands>,
    body: JsonBody<AwaitRequest>,
) -> JsonResult<Await> {
    let request = body.read_up_to(MAX_BODY).await?;
    Ok(Json(awaits.create(&modules.get(&request.module)?, request).await?))
}

pub async fn get_await(
    awaits: Part<Awaits>,
    Segment(id): Segment,
    Query(query): Query<AwaitQuery>,
) -> JsonResult<Await> {
    Ok(Json(awaits.watch(&id, query.wait).await?))
}

pub async fn cancel_await(awaits: Part<Awaits>, Segment(id): Segment) -> JsonResult<Await> {
    Ok(Json(awaits.cancel(&id).await?))
}
