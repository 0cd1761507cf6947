//! The routes that change installs and connections. Values go in, and do not come out.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::routing::{get, post, put};
use http::{StatusCode, Uri};
use lf_api::connections::{
    Connected, Connection, Connections, CredentialForm, Deleted, INVALID_ENTRY, InstallForm,
    MAX_ENTRY, SignIn, WRONG_STATE,
};
use lf_features::connections::EntryError;
use serde::de::DeserializeOwned;

use super::body;
use super::refusal::Refused;
use super::routes::{Segment, Table, query};
use crate::host::{CommandError, Host};

type Shared = State<Arc<Host>>;
type Answer<T> = Result<Json<T>, Refused>;

pub fn routes() -> Table {
    vec![
        ("/v1/modules/{name}/install", get(install_form).patch(connect)),
        ("/v1/modules/{name}/install/probe", post(probe)),
        ("/v1/modules/{name}/credential", get(credential_form)),
        ("/v1/credentials", get(list)),
        ("/v1/credentials/{entry}", put(add).patch(amend).delete(delete)),
        ("/v1/sign-ins", post(begin_sign_in)),
        ("/v1/sign-ins/{id}", post(finish_sign_in)),
    ]
}

async fn install_form(host: Shared, Segment(name): Segment) -> Answer<InstallForm> {
    Ok(Json(host.features.installs.form(&name).await?))
}

async fn probe(host: Shared, Segment(name): Segment, body: Body) -> Answer<InstallForm> {
    Ok(Json(host.features.installs.probe(name, read(body).await?).await?))
}

async fn connect(host: Shared, Segment(name): Segment, body: Body) -> Answer<Connected> {
    Ok(Json(host.features.installs.connect(name, read(body).await?).await?))
}

async fn credential_form(host: Shared, Segment(name): Segment, uri: Uri) -> Answer<CredentialForm> {
    Ok(Json(host.features.connections.form(&name, query(&uri)?).await?))
}

async fn list(host: Shared) -> Answer<Connections> {
    let connections = host.services.credentials.list().await.map_err(EntryError::from)?;
    Ok(Json(Connections { connections }))
}

async fn add(host: Shared, Segment(entry): Segment, body: Body) -> Answer<Connection> {
    Ok(Json(host.features.connections.add(&entry, &read(body).await?).await?))
}

async fn amend(host: Shared, Segment(entry): Segment, body: Body) -> Answer<Connection> {
    Ok(Json(host.features.connections.update(&entry, read(body).await?).await?))
}

async fn delete(host: Shared, Segment(entry): Segment) -> Answer<Deleted> {
    Ok(Json(host.features.connections.delete(&entry).await?))
}

async fn begin_sign_in(host: Shared, body: Body) -> Answer<SignIn> {
    Ok(Json(host.features.sign_ins.begin(read(body).await?).await?))
}

async fn finish_sign_in(host: Shared, Segment(id): Segment, body: Body) -> Answer<Connection> {
    Ok(Json(host.features.sign_ins.finish(&id, read(body).await?).await?))
}

async fn read<T: DeserializeOwned>(body: Body) -> Result<T, Refused> {
    let body = body::read(body, MAX_ENTRY).await?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&body)).map_err(
        |error| {
            // A complaint about a type quotes the value, which may be a secret.
            let (path, cause) = (error.path(), error.inner().to_string());
            let expected =
                cause.rsplit_once(", expected ").filter(|_| cause.starts_with("invalid"));
            Refused::bad_request(match expected {
                Some((_, expected)) => format!("body: `{path}`: expected {expected}"),
                None => format!("body: {cause}"),
            })
        },
    )
}

impl From<EntryError> for Refused {
    fn from(error: EntryError) -> Self {
        match error {
            EntryError::Invalid(_) => Self::new(StatusCode::BAD_REQUEST, INVALID_ENTRY, error),
            EntryError::NotFound(_) => Self::not_found(error),
            EntryError::WrongState => Self::new(StatusCode::CONFLICT, WRONG_STATE, error),
            EntryError::Rejected(_) => Self::new(StatusCode::BAD_GATEWAY, "rejected", error),
            EntryError::Store(_) => Self::store_failed(error),
            EntryError::ShuttingDown => CommandError::Closing.into(),
            EntryError::Module(error) => CommandError::Module(error).into(),
        }
    }
}
