//! The host's `browser` slot, which takes ordinary envelopes at an address of its own.

use lf_protocol::methods::Method;
use lf_protocol::slots::{CloseBrowser, DrivePage, OpenBrowser, PageAnswer};
use lf_protocol::{Answer, CallError, NO_SCOPE, code};
use serde_json::{Value, json};

use crate::door::{Door, variable};
use crate::{Ctx, Error, Result};

/// The host's browser, from [`Ctx::browser`]. What it costs is added to the call's answer.
pub struct Browser(pub(crate) Ctx);

/// One page in the browser. A slot has few, so close it however the work ends.
#[must_use = "close it"]
pub struct Session {
    browser: Browser,
    id: String,
}

impl Browser {
    /// Opens a session. With no browser, it fails with the code `browser_slot_empty`.
    pub async fn open(self, options: OpenBrowser) -> Result<Session> {
        let session = self.ask(options).await?.session;
        Ok(Session { browser: self, id: session })
    }

    async fn ask<M: Method>(&self, params: M) -> Result<M::Output> {
        let (Self(ctx), method) = (self, M::NAME);
        let url = variable("LF_BROWSER_URL").ok_or_else(|| {
            let message = "no browser: LF_BROWSER_URL is not set; name a module as `browser` \
                           under `core:` in lf.yaml";
            Error::new("browser_slot_empty", message)
        })?;
        let bearer = variable("LF_BROWSER_TOKEN").unwrap_or_default();
        let door = Door { name: "browser", url, bearer, pool: ctx.0.common.pool.clone() };
        let scope = ctx.cache_scope_id().unwrap_or(NO_SCOPE);
        let envelope = json!({"protocolVersion": "2", "method": method, "cacheScopeId": scope, "params": params});
        let body = door.post(&envelope).await?;
        ctx.0.extras.charge_as_in(&body);
        match Answer::parse(&body)?.outcome {
            Ok(result) => {
                ctx.0.extras.charge_as_in(result.get().as_bytes());
                door.read(result.get().as_bytes())
            }
            Err(error) => Err(failure(door.read(error.get().as_bytes())?).context(method)),
        }
    }
}

impl Session {
    /// Does `op` to the page, such as `goto` with a URL.
    pub async fn page(&self, op: &str, args: &[Value]) -> Result<PageAnswer> {
        self.at(&[], op, args).await
    }

    /// Does `op`, such as `click`, to what `locator` finds. That is a list that opens with
    /// `{"selector": …}`.
    pub async fn at(&self, locator: &[Value], op: &str, args: &[Value]) -> Result<PageAnswer> {
        let (session, locator) = (self.id.clone(), locator.into());
        self.browser.ask(DrivePage { session, op: op.into(), args: args.into(), locator }).await
    }

    /// Ends the session.
    pub async fn close(self) -> Result<()> {
        self.browser.ask(CloseBrowser { session: self.id }).await
    }
}

/// The browser's code is kept, unless a host would take it to mean this call's own credential.
fn failure(CallError { code, message, retryable, .. }: CallError) -> Error {
    match &*code {
        code::UNAUTHORIZED | code::CREDENTIAL_REFUSED => Error::failed(message),
        _ => Error::new(code, message),
    }
    .retryable(retryable)
}
