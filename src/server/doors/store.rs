//! The doors that lead to the store. They are nearly all of the modules' traffic.

use std::fmt::Display;

use bytes::Bytes;
use http::StatusCode;
use hyper::body::Body;
use lf_api::push::{Accepted, MAX_PUSH};
use lf_features::events::EventError;
use lf_http::budget::DOORS;

use crate::host::Host;
use crate::server::body;
use crate::server::handlers::gateway::kv;
use crate::server::response::ApiError;

#[derive(Clone, Copy)]
pub enum StoreDoor {
    Kv,
    Emit,
    Wake,
}

impl StoreDoor {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "kv" => Some(Self::Kv),
            "emit" => Some(Self::Emit),
            "wake" => Some(Self::Wake),
            _ => None,
        }
    }

    /// Returns the status and the JSON of a success. The request must be known to be the module's.
    pub async fn answer(
        self,
        host: &Host,
        module: &str,
        body: impl Body<Data = Bytes, Error: Display>,
    ) -> Result<(StatusCode, Bytes), ApiError> {
        if let Self::Kv = self {
            return Ok((StatusCode::OK, kv(&*host.services.store, module, None, body).await?));
        }
        let body = body::read_in(&DOORS, body, MAX_PUSH).await?;
        let (inbox, module) = (&host.features.events.inbox, host.modules.get(module)?);
        let accepted = match self {
            Self::Emit => inbox.emit(&module, &body).await,
            _ => inbox.wake(&module, &body).await,
        };
        let accepted = accepted.map_err(|error| match error {
            EventError::Store(_) => ApiError::internal(error),
            _ => error.into(),
        })?;
        let answer = serde_json::to_vec(&Accepted { accepted }).map_err(ApiError::internal)?;
        Ok((StatusCode::ACCEPTED, answer.into()))
    }
}
