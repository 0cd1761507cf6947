//! Obtains a credential's new fields: from its module if that offers `refreshCredential`, and
//! otherwise with the standard OAuth 2 grant. Nothing here is saved.

use lf_protocol::{CallError, Request, code, empty_params};
use tokio::time::timeout;

use super::call_credential::{CallCredential, REFRESH_METHOD};
use super::fields::{Fields, REFRESH_TOKEN};
use super::oauth::GrantError::{self, Failed, Refused};
use super::oauth::{App, GRANT_TIMEOUT};
use crate::dispatch::{DispatchState, dispatch};
use crate::modules::Module;

/// Whether an error's code says that the provider would not take the credential.
pub fn is_refusal(code: &str) -> bool {
    matches!(code, code::CREDENTIAL_REFUSED | code::UNAUTHORIZED)
}

/// Returns the fields that changed.
pub async fn request(
    module: &Module,
    stale: &CallCredential,
    max_body_size: usize,
) -> Result<Fields, GrantError> {
    let instance = module.ready().await.map_err(|error| Failed(error.to_string()))?;
    if instance.manifest.offers(REFRESH_METHOD) {
        return match timeout(GRANT_TIMEOUT, ask_module(module, stale, max_body_size)).await {
            Ok(Ok(changes)) => Ok(changes),
            Ok(Err(error)) if is_refusal(&error.code) => Err(Refused(error.message)),
            Ok(Err(error)) => Err(Failed(error.to_string())),
            Err(_) => Err(Failed(format!("`{REFRESH_METHOD}` timed out"))),
        };
    }
    let (Some(oauth2), Some(token)) = (&stale.spec.oauth2, stale.record.field(REFRESH_TOKEN))
    else {
        return Err(Refused("it has no refresh token".into()));
    };
    let app =
        App::new(oauth2, &instance.spec.install).map_err(|error| Failed(error.to_string()))?;
    let tokens =
        app.grant(&[("grant_type", REFRESH_TOKEN), (REFRESH_TOKEN, token.expose())]).await?;
    let mut changes = Fields::new();
    tokens.apply_to(&mut changes);
    Ok(changes)
}

async fn ask_module(
    module: &Module,
    stale: &CallCredential,
    max_body_size: usize,
) -> Result<Fields, CallError> {
    let (credential, dispatch_state) = (stale.to_wire(), DispatchState::default());
    dispatch_state.add_secrets(stale.secrets());
    let request =
        Request { credential: Some(&credential), ..Request::new(REFRESH_METHOD, empty_params()) };
    let delivery = dispatch(module, &request, &dispatch_state, max_body_size).await?;
    let answer = delivery.answer(REFRESH_METHOD)?;
    let mut changes = match answer.credential_update {
        Some(update) => stale.read_update(update, &delivery, "credentialUpdate")?,
        None => Fields::new(),
    };
    let result = delivery.check_result(&answer).and_then(|()| {
        let result = answer.outcome.map_err(|error| delivery.error(error))?;
        stale.read_update(result, &delivery, REFRESH_METHOD)
    });
    match result {
        Ok(fields) => changes.extend(fields),
        // The module failed after the provider had rotated a token, which is as good as a refresh.
        Err(_) if !changes.is_empty() => {}
        Err(error) => return Err(error),
    }
    Ok(changes)
}
