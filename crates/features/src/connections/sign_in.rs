//! The authorization-code flow, in two steps. The client secret and the PKCE verifier stay here.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use lf_api::connections::{Connection, Redirect, SignIn, SignInRequest};
use lf_base::Secret;
use lf_call::credentials::EXPIRES_AT;
use lf_call::credentials::oauth::{App, Authorization};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use super::connection::{ConnectionEditor, Draft};
use super::form::{EntryError, Result, invalid};
use crate::connectors::SCOPES;

/// How long a sign-in waits for its redirect.
pub const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);
/// Beyond this the oldest sign-in is dropped, so that abandoned ones never block a new one.
const MAX_PENDING: usize = 64;
const MAX_REASON_LEN: usize = 300;

pub struct SignIns {
    editor: Arc<ConnectionEditor>,
    /// The sign-ins that wait for their redirect, newest first.
    pending: Mutex<VecDeque<PendingSignIn>>,
}

struct PendingSignIn {
    id: String,
    expires: Instant,
    app: App,
    authorization: Authorization,
    name: String,
    draft: Draft,
}

#[derive(Deserialize)]
struct Callback {
    #[serde(default)]
    state: String,
    code: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

impl SignIns {
    pub fn new(editor: Arc<ConnectionEditor>) -> Self {
        Self { editor, pending: Mutex::default() }
    }

    pub async fn begin(&self, request: SignInRequest) -> Result<SignIn> {
        let SignInRequest { entry: name, connection, redirect_uri } = request;
        let (entry, credential) = self.editor.draft(&name, &connection, true).await?;
        let is_static = || invalid(format!("`{}` is static; give its fields", credential.name));
        let oauth2 = credential.oauth2.as_ref().ok_or_else(is_static)?;
        let instance = self.editor.module(&entry.module)?.ready().await?;
        let cannot = |why| invalid(format!("cannot sign in for `{}`: {why}", entry.module));
        let app = App::new(oauth2, &instance.spec.install).map_err(cannot)?;
        let authorization = app.authorize(redirect_uri).map_err(cannot)?;
        let id = hex::encode(rand::random::<[u8; 16]>());
        let sign_in = SignIn { id: id.clone(), url: authorization.url.clone() };
        let (expires, draft) = (Instant::now() + SIGN_IN_TIMEOUT, (entry, credential));
        let pending = PendingSignIn { id, expires, app, authorization, name, draft };
        let mut all = self.pending.lock();
        all.truncate(MAX_PENDING - 1);
        all.push_front(pending);
        Ok(sign_in)
    }

    pub async fn finish(&self, id: &str, redirect: Redirect) -> Result<Connection> {
        let callback: Callback =
            serde_urlencoded::from_str(&redirect.query).map_err(|_| EntryError::WrongState)?;
        let PendingSignIn { app, authorization, name, draft: (mut entry, credential), .. } =
            self.take(id, &callback.state)?;
        let failed = |error| EntryError::Rejected(format!("the sign-in failed: {error}"));
        let tokens = app.redeem(authorization, callback.code()?).await.map_err(failed)?;
        let connector = self.editor.module(&entry.module)?.spec().connector.clone();
        entry.fields.remove(EXPIRES_AT);
        entry.fields.extend(tokens.fields(&credential, connector.as_deref()));
        let scopes = tokens.scopes().join(" ");
        if connector.is_some() && !scopes.is_empty() {
            entry.fields.insert(SCOPES.into(), Secret::new(scopes));
        }
        self.editor.save(&name, (entry, credential)).await
    }

    /// A redirect with the wrong `state` leaves the sign-in pending.
    fn take(&self, id: &str, state: &str) -> Result<PendingSignIn> {
        let mut all = self.pending.lock();
        all.retain(|pending| pending.expires > Instant::now());
        let at = all.iter().position(|pending| pending.id == id);
        if at.is_some_and(|at| !all[at].authorization.state.matches(state.as_bytes())) {
            return Err(EntryError::WrongState);
        }
        at.and_then(|at| all.remove(at)).ok_or_else(|| {
            EntryError::NotFound(
                "this sign-in is over, or was begun on another host; begin another".into(),
            )
        })
    }
}

impl Callback {
    fn code(self) -> Result<String> {
        let why = match (self.error, self.error_description, self.code) {
            (None, _, Some(code)) => return Ok(code),
            (None, _, None) => "its redirect has no `code`".into(),
            (Some(error), None, _) => error,
            (Some(error), Some(description), _) => format!("{error}: {description}"),
        };
        let why = &why[..why.floor_char_boundary(MAX_REASON_LEN)];
        Err(EntryError::Rejected(format!("the provider refused the sign-in: {why}")))
    }
}
