//! The routes by which an application gets its receipts.

use axum::Json;
use http::{HeaderName, header};
use lf_api::control::{Cleared, Empty};
use lf_api::receipts::ReceiptState::{Dead, Done, Pending};
use lf_api::receipts::{
    ClaimRequest, Claimed, Claims, DiscardQuery, Moved, Receipt, ReceiptPage, ReceiptQuery,
    Renewal, Settled, SigningKey,
};
use lf_features::events::Events;
use lf_features::receipts::{Receipts, SigningKeys};

use crate::server::access::Access;
use crate::server::extract::{JsonBody, Param, Part, Query};
use crate::server::response::{ApiError, Reply};

const MAX_BODY: usize = 1 << 20;

type Body<T> = JsonBody<T, MAX_BODY>;

pub async fn claim(
    receipts: Part<Receipts>,
    access: Access,
    name: Param,
    body: Body<ClaimRequest>,
) -> Reply<Claimed> {
    let receipts = receipts.claim(&name.0, body.0).await?;
    // If the token has ended, the receipts are offered again when their lease has.
    access.confirm().await?;
    Ok(Json(Claimed { receipts }))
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

pub async fn list(
    receipts: Part<Receipts>,
    access: Access,
    Query(query): Query<ReceiptQuery>,
) -> Reply<ReceiptPage> {
    access.check(|token| match &query.listen {
        Some(listen) => token.check_listen(listen),
        None if token.names_every_listen() => Ok(()),
        None => Err(token.refuse("cannot list the receipts of every listen; give `listen`")),
    })?;
    let mut page = receipts.list(query).await?;
    access.confirm().await?;
    page.receipts.iter_mut().for_each(|receipt| access.redact(&mut receipt.error));
    Ok(Json(page))
}

pub async fn receipt(events: Part<Events>, access: Access, id: Param) -> Reply<Receipt> {
    check_receipt(&events, &access, &id.0).await?;
    let mut receipt = events.receipts.get(&id.0).await?;
    access.redact(&mut receipt.error);
    Ok(Json(receipt))
}

pub async fn replay(events: Part<Events>, access: Access, id: Param) -> Reply<Moved> {
    check_receipt(&events, &access, &id.0).await?;
    Ok(Json(Moved { moved: events.receipts.move_one(&id.0, Pending).await? }))
}

pub async fn discard(events: Part<Events>, access: Access, id: Param) -> Reply<Moved> {
    check_receipt(&events, &access, &id.0).await?;
    Ok(Json(Moved { moved: events.receipts.move_one(&id.0, Done).await? }))
}

/// The refusal does not say whose the receipt is.
async fn check_receipt(events: &Events, access: &Access, id: &str) -> Result<(), ApiError> {
    let Some(token) = access.token() else { return Ok(()) };
    let listen = events.receipts.get(id).await?.listen;
    let group = async || events.editor.get(&listen).await.ok()?.request.group;
    if token.names_listen(&listen) || group().await.is_some_and(|group| token.names_listen(&group))
    {
        return Ok(());
    }
    Err(token.refuse("does not name this receipt's listen in its `--listen`").into())
}
