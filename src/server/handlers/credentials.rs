//! The routes that change installs and connections. They take secret values, and never return them.

use axum::Json;
use lf_api::connections::{
    Connected, Connection, ConnectionUpdate, Connections, CredentialForm, CredentialQuery, Deleted,
    InstallForm, InstallRequest, NewConnection, Redirect, SignIn, SignInRequest,
};
use lf_call::credentials::Credentials;
use lf_features::connections::{ConnectionEditor, EntryError, InstallEditor, SignIns};

use crate::server::extract::{Query, SecretBody, Segment};
use crate::server::response::JsonResult;
use crate::server::state::Part;

pub async fn install_form(
    installs: Part<InstallEditor>,
    Segment(module): Segment,
) -> JsonResult<InstallForm> {
    Ok(Json(installs.form(&module).await?))
}

pub async fn probe(
    installs: Part<InstallEditor>,
    Segment(module): Segment,
    SecretBody(request): SecretBody<InstallRequest>,
) -> JsonResult<InstallForm> {
    Ok(Json(installs.probe(module, request).await?))
}

pub async fn connect(
    installs: Part<InstallEditor>,
    Segment(module): Segment,
    SecretBody(request): SecretBody<InstallRequest>,
) -> JsonResult<Connected> {
    Ok(Json(installs.connect(module, request).await?))
}

pub async fn credential_form(
    connections: Part<ConnectionEditor>,
    Segment(module): Segment,
    Query(query): Query<CredentialQuery>,
) -> JsonResult<CredentialForm> {
    Ok(Json(connections.form(&module, query).await?))
}

pub async fn list(credentials: Part<Credentials>) -> JsonResult<Connections> {
    Ok(Json(Connections { connections: credentials.list().await.map_err(EntryError::from)? }))
}

pub async fn add(
    connections: Part<ConnectionEditor>,
    Segment(entry): Segment,
    SecretBody(connection): SecretBody<NewConnection>,
) -> JsonResult<Connection> {
    Ok(Json(connections.add(&entry, &connection).await?))
}

pub async fn update(
    connections: Part<ConnectionEditor>,
    Segment(entry): Segment,
    SecretBody(update): SecretBody<ConnectionUpdate>,
) -> JsonResult<Connection> {
    Ok(Json(connections.update(&entry, update).await?))
}

pub async fn delete(
    connections: Part<ConnectionEditor>,
    Segment(entry): Segment,
) -> JsonResult<Deleted> {
    Ok(Json(connections.delete(&entry).await?))
}

pub async fn begin_sign_in(
    sign_ins: Part<SignIns>,
    SecretBody(request): SecretBody<SignInRequest>,
) -> JsonResult<SignIn> {
    Ok(Json(sign_ins.begin(request).await?))
}

pub async fn finish_sign_in(
    sign_ins: Part<SignIns>,
    Segment(id): Segment,
    SecretBody(redirect): SecretBody<Redirect>,
) -> JsonResult<Connection> {
    Ok(Json(sign_ins.finish(&id, redirect).await?))
}
