//! The routes that change installs and connections. They take secret values, and never return them.

use axum::Json;
use lf_api::connections::{
    Connected, Connection, ConnectionUpdate, Connections, CredentialForm, CredentialQuery, Deleted,
    InstallForm, InstallRequest, NewConnection, Redirect, SignIn, SignInRequest,
};
use lf_call::credentials::Credentials;
use lf_features::connections::{ConnectionEditor, EntryError, InstallEditor, SignIns};

use crate::server::extract::{Param, Part, Query, SecretBody};
use crate::server::response::Reply;

pub async fn install_form(editor: Part<InstallEditor>, module: Param) -> Reply<InstallForm> {
    Ok(Json(editor.form(&module.0).await?))
}

pub async fn probe(
    editor: Part<InstallEditor>,
    module: Param,
    SecretBody(request): SecretBody<InstallRequest>,
) -> Reply<InstallForm> {
    Ok(Json(editor.probe(module.0, request).await?))
}

pub async fn connect(
    editor: Part<InstallEditor>,
    module: Param,
    SecretBody(request): SecretBody<InstallRequest>,
) -> Reply<Connected> {
    Ok(Json(editor.connect(module.0, request).await?))
}

pub async fn credential_form(
    editor: Part<ConnectionEditor>,
    module: Param,
    Query(query): Query<CredentialQuery>,
) -> Reply<CredentialForm> {
    Ok(Json(editor.form(&module.0, query).await?))
}

pub async fn list(credentials: Part<Credentials>) -> Reply<Connections> {
    Ok(Json(Connections { connections: credentials.list().await.map_err(EntryError::from)? }))
}

pub async fn add(
    editor: Part<ConnectionEditor>,
    entry: Param,
    SecretBody(connection): SecretBody<NewConnection>,
) -> Reply<Connection> {
    Ok(Json(editor.add(&entry.0, &connection).await?))
}

pub async fn update(
    editor: Part<ConnectionEditor>,
    entry: Param,
    SecretBody(update): SecretBody<ConnectionUpdate>,
) -> Reply<Connection> {
    Ok(Json(editor.update(&entry.0, update).await?))
}

pub async fn delete(editor: Part<ConnectionEditor>, entry: Param) -> Reply<Deleted> {
    Ok(Json(editor.delete(&entry.0).await?))
}

pub async fn begin_sign_in(
    sign_ins: Part<SignIns>,
    SecretBody(request): SecretBody<SignInRequest>,
) -> Reply<SignIn> {
    Ok(Json(sign_ins.begin(request).await?))
}

pub async fn finish_sign_in(
    sign_ins: Part<SignIns>,
    id: Param,
    SecretBody(redirect): SecretBody<Redirect>,
) -> Reply<Connection> {
    Ok(Json(sign_ins.finish(&id.0, redirect).await?))
}
