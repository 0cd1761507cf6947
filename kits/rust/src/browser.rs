//! The host's `browser` slot, which takes ordinary envelopes at an address of its own.

use lf_protocol::methods::Method;
use lf_protocol::slots::{CloseBrowser, DrivePage, OpenBrowser, PageAnswer};
use lf_protocol::{Answer, CallError, PROTOCOL_VERSION, code};
use serde_json::{Value, json};

use crate::door::Doors;
use crate::extras::Extras;
use crate::{Error, Result};

/// The host's browser, from [`Ctx::browser`](crate::Ctx::browser). What it costs is added to the
/// call's answer.
pub struct Browser {
    pub(crate) doors: Doors,
    pub(crate) extras: Extras,
    pub(crate) cache_scope_id: String,
}

/// One page in the browser. A browser has few sessions, so close this one however the work ends.
#[must_use = "close it"]
pub struct Session {
    browser: Browser,
    id: String,
}

impl Browser {
    /// Opens a session. With no browser, it fails with the code `browser_slot_empty`.
    pub async fn open(self, options: OpenBrowser) -> Result<Session> {
        let session = self.call(options).await?.session;
        Ok(Session { browser: self, id: session })
    }

    async fn call<M: Method>(&self, params: M) -> Result<M::Output> {
        let url = self.doors.host.variable("LF_BROWSER_URL").ok_or_else(|| {
            let message = "no browser: LF_BROWSER_URL is not set; name a module as `browser` \
                           under `core:` in lf.yaml";
            Error::new("browser_slot_empty", message)
        })?;
        let bearer = self.doors.host.variable("LF_BROWSER_TOKEN").unwrap_or_default();
        let door = self.doors.at("browser", url, bearer);
        let envelope = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "method": M::NAME,
            "cacheScopeId": self.cache_scope_id,
            "params": params,
        });
        let body = door.post(&envelope).await?;
        self.extras.charge_from_json(&body);
        match Answer::parse(&body)?.outcome {
            Ok(result) => {
                self.extras.charge_from_json(result.get().as_bytes());
                door.read(result.get().as_bytes())
            }
            Err(error) => Err(to_error(door.read(error.get().as_bytes())?).context(M::NAME)),
        }
    }
}

impl Session {
    /// Does `op` to the page, such as `goto` with a URL.
    pub async fn page(&self, op: &str, args: &[Value]) -> Result<PageAnswer> {
        self.at(&[], op, args).await
    }

    /// Does `op`, such as `click`, to the element that `locator` finds. A locator starts with
    /// `{"selector": …}`.
    pub async fn at(&self, locator: &[Value], op: &str, args: &[Value]) -> Result<PageAnswer> {
        let (session, locator) = (self.id.clone(), locator.into());
        self.browser.call(DrivePage { session, op: op.into(), args: args.into(), locator }).await
    }

    /// Ends the session.
    pub async fn close(self) -> Result<()> {
        self.browser.call(CloseBrowser { session: self.id }).await
    }
}

/// Keeps the browser's error code, unless a host would take it to refuse this call's credential.
fn to_error(CallError { code, message, retryable, .. }: CallError) -> Error {
    match &*code {
        code::UNAUTHORIZED | code::CREDENTIAL_REFUSED => Error::failed(message),
        _ => Error::new(code, message),
    }
    .retryable(retryable)
}
