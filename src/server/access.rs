//! Who makes a request: the holder of the API token, or of a scoped one.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use http::request::Parts;
use lf_call::modules::Module;
use lf_call::scope::ScopedToken;
use lf_features::tokens::Tokens;
use lf_protocol::{CallError, code};

use super::response::ApiError;
use crate::host::Host;

/// A handler's argument. The default is that of the API token, which passes every check.
#[derive(Clone, Default)]
pub struct Access(Option<Arc<Scoped>>);

struct Scoped {
    token: Arc<ScopedToken>,
    offered: Vec<u8>,
    host: Arc<Host>,
}

impl Access {
    /// `offered` is a request's bearer token, which is known not to be the API token.
    pub async fn authenticate(host: &Arc<Host>, offered: Option<&[u8]>) -> Result<Self, ApiError> {
        let Some(offered) = offered.filter(|offered| Tokens::is_scoped(offered)) else {
            let advice = "send the API token as `Authorization: Bearer <token>`";
            return Err(ApiError::unauthorized(advice));
        };
        let token = host.features.tokens.authenticate(offered).await.map_err(|error| {
            let mut refusal = ApiError::from(error);
            refusal.body.dispatched = Some(false);
            refusal
        })?;
        Ok(Self(Some(Arc::new(Scoped { token, offered: offered.into(), host: Arc::clone(host) }))))
    }

    pub fn token(&self) -> Option<&Arc<ScopedToken>> {
        self.0.as_ref().map(|scoped| &scoped.token)
    }

    pub fn check(
        &self,
        check: impl FnOnce(&ScopedToken) -> Result<(), CallError>,
    ) -> Result<(), ApiError> {
        Ok(self.token().map_or(Ok(()), |token| check(token))?)
    }

    /// See [`ScopedToken::qualify`].
    pub fn qualify(&self, id: String) -> String {
        match self.token() {
            Some(token) => token.qualify(&id),
            None => id,
        }
    }

    pub fn module(&self, host: &Host, name: &str) -> Result<Arc<Module>, ApiError> {
        self.check(|token| host.services.authorizer.module(token, name).map(drop))?;
        Ok(host.modules.get(name)?)
    }

    /// Checks the module and connection of a listen or an await, and makes `using` name the latter.
    pub async fn pin(&self, module: &str, using: &mut Option<String>) -> Result<(), ApiError> {
        let Some(Scoped { token, host, .. }) = self.0.as_deref() else { return Ok(()) };
        let module = self.module(host, module)?;
        let found = host.services.authorizer.connection(token, &module, using.as_deref()).await;
        *using = found.map_err(|error| match &*error.code {
            code::CREDENTIAL_MISSING => ApiError::bad_request(error.message),
            _ => error.into(),
        })?;
        Ok(())
    }

    /// Whether the caller may see what was made for this module and connection.
    pub async fn covers(&self, module: &str, using: Option<&str>) -> Result<bool, ApiError> {
        let Some(Scoped { token, host, .. }) = self.0.as_deref() else { return Ok(true) };
        Ok(host.services.authorizer.covers(token, module, using).await?)
    }

    /// Checks the filters of a list. The list must still leave out what the token does not cover.
    pub fn check_filters(&self, module: Option<&str>, using: Option<&str>) -> Result<(), ApiError> {
        self.check(|token| {
            module.map_or_else(|| token.check_any_module(), |name| token.check_module(name))?;
            using.map_or(Ok(()), |name| token.check_connection(name))
        })
    }

    /// Call this after a long poll, so that a token that has ended meanwhile is given nothing.
    pub async fn confirm(&self) -> Result<(), ApiError> {
        if let Some(scoped) = &self.0 {
            scoped.host.features.tokens.authenticate(&scoped.offered).await?;
        }
        Ok(())
    }

    /// For an error whose hint may name other customers' listens or connections.
    pub fn fit(&self, error: impl Into<ApiError>) -> ApiError {
        if self.0.is_some() { error.into().without_hints() } else { error.into() }
    }

    /// As [`fit`](Self::fit), for the `error` of something that is shown.
    pub fn redact(&self, error: &mut Option<String>) {
        if let Some(error) = error.as_mut().filter(|_| self.0.is_some()) {
            *error = lf_base::suggest::without_hints(error);
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Access {
    type Rejection = Infallible;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(head.extensions.get().cloned().unwrap_or_default())
    }
}
