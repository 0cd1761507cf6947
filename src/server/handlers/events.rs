//! The routes by which an application gets its receipts and makes its awaits.

use axum::Json;
use http::{HeaderName, header};
use lf_api::awaits::{Await, AwaitPage, AwaitQuery, AwaitRequest, AwaitsQuery};
use lf_api::control::{Cleared, Empty};
use lf_api::receipts::ReceiptState::{Dead, Done, Pending};
use lf_api::receipts::{
    ClaimRequest, Claimed, Claims, DiscardQuery, Moved, Receipt, ReceiptPage, ReceiptQuery,
    Renewal, Settled, SigningKey,
};
use lf_features::awaits::Awaits;
use lf_features::events::Events;
use lf_features::receipts::{Receipts, SigningKeys};

use crate::host::ModuleCommands;
use crate::server::extract::{JsonBody, Param, Part, Query};
use crate::server::response::{ApiError, Reply};

const MAX_BODY: usize = 1 << 20;

type Body<T> = JsonBody<T, MAX_BODY>;

pub async fn claim(
    receipts: Part<Receipts>,
    name: Param,
    body: Body<ClaimRequest>,
) -> Reply<Claimed> {
    Ok(Json(Claimed { receipts: receipts.claim(&name.0, body.0).await? }))
}

pub async fn renew(receipts: Part<Receipts>, name: Param, body: Body<Renewal>) -> Reply<Settled> {
    Ok(Json(Settled { settled: receipts.renew(&name.0, body.0).await? }))
}

pub async fn ack(receipts: Part<Receipts>, name: Param, body: Body<Claims>) -> Reply<Settled> {
    Ok(Json(Settled { settled: receipts.ack(&name.0, body.0).await? }))
}

pub async fn nack(receipts: Part<Receipts>, name: Param, body: Body<Claims>) -> Reply<Settled> {
    Ok(Json(Settled { settled: receipts.nack(&name.0, body.0).await? }))
}

pub async fn replay_dead(receipts: Part<Receipts>, name: Param) -> Reply<Moved> {
    Ok(Json(Moved { moved: receipts.move_all(&name.0, Dead, Pending).await? }))
}

pub async fn discard_all(
    receipts: Part<Receipts>,
    name: Param,
    query: Query<DiscardQuery>,
) -> Reply<Moved> {
    Ok(Json(Moved { moved: receipts.move_all(&name.0, query.0.state, Done).await? }))
}

pub async fn resume(receipts: Part<Receipts>, name: Param) -> Reply<Cleared> {
    Ok(Json(Cleared { cleared: receipts.resume(&name.0).await?.into() }))
}

pub async fn signing_key(
    keys: Part<SigningKeys>,
    name: Param,
) -> Result<([(HeaderName, &'static str); 1], Json<SigningKey>), ApiError> {
    let key = keys.show(&name.0).await?.expose().into();
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(SigningKey { key })))
}

pub async fn rotate_signing_key(keys: Part<SigningKeys>, name: Param) -> Reply<SigningKey> {
    Ok(Json(SigningKey { key: keys.rotate(&name.0).await?.expose().into() }))
}

pub async fn delete_checkpoint(events: Part<Events>, name: Param) -> Reply<Empty> {
    events.delete_checkpoint(&name.0).await?;
    Ok(Json(Empty {}))
}

pub async fn forget_subscription(events: Part<Events>, name: Param) -> Reply<Empty> {
    events.subscriptions.forget(&name.0).await?;
    Ok(Json(Empty {}))
}

pub async fn list(receipts: Part<Receipts>, query: Query<ReceiptQuery>) -> Reply<ReceiptPage> {
    Ok(Json(receipts.list(query.0).await?))
}

pub async fn receipt(receipts: Part<Receipts>, id: Param) -> Reply<Receipt> {
    Ok(Json(receipts.get(&id.0).await?))
}

pub async fn replay(receipts: Part<Receipts>, id: Param) -> Reply<Moved> {
    Ok(Json(Moved { moved: receipts.move_one(&id.0, Pending).await? }))
}

pub async fn discard(receipts: Part<Receipts>, id: Param) -> Reply<Moved> {
    Ok(Json(Moved { moved: receipts.move_one(&id.0, Done).await? }))
}

pub async fn create_await(
    events: Part<Events>,
    modules: Part<ModuleCommands>,
    JsonBody(request): Body<AwaitRequest>,
) -> Reply<Await> {
    Ok(Json(events.create_await(&modules.get(&request.module)?, request).await?))
}

pub async fn list_awaits(awaits: Part<Awaits>, query: Query<AwaitsQuery>) -> Reply<AwaitPage> {
    Ok(Json(awaits.list(query.0).await?))
}

pub async fn get_await(awaits: Part<Awaits>, id: Param, query: Query<AwaitQuery>) -> Reply<Await> {
    Ok(Json(awaits.watch(&id.0, query.0.wait).await?))
}

pub async fn cancel_await(awaits: Part<Awaits>, id: Param) -> Reply<Await> {
    Ok(Json(awaits.cancel(&id.0).await?))
}
