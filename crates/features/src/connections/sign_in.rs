//! The authorization-code flow, in two steps. The client secret and the PKCE verifier stay here.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use lf_api::connections::{Connection, Redirect, SignIn, SignInRequest};
use lf_base::Secret;
use lf_call::credentials::oauth::App;
use lf_config::{Entry, FieldSource};
use lf_protocol::{Address, OAuth2, Origin};
use parking_lot::Mutex;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::connection::ConnectionEditor;
use super::form::{EntryError, Result, invalid};
use crate::connectors::{Connectors, SCOPES};

/// How long a sign-in waits for its redirect.
pub const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);
/// Beyond this the oldest sign-in is dropped, so that abandoned ones never block a new one.
const MAX_PENDING: usize = 64;
const MAX_REASON_LEN: usize = 300;

pub struct SignIns {
    editor: Arc<ConnectionEditor>,
    connectors: Arc<Connectors>,
    /// The sign-ins that wait for their redirect, newest first.
    pending: Mutex<VecDeque<PendingSignIn>>,
}

struct PendingSignIn {
    id: String,
    expires: Instant,
    state: Secret,
    verifier: Option<Secret>,
    redirect_uri: String,
    app: App,
    name: String,
    entry: Entry,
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
    pub fn new(editor: Arc<ConnectionEditor>, connectors: Arc<Connectors>) -> Self {
        Self { editor, connectors, pending: Mutex::default() }
    }

    pub async fn begin(&self, request: SignInRequest) -> Result<SignIn> {
        let SignInRequest { entry: name, connection, redirect_uri } = request;
        let (entry, credential) = self.editor.draft(&name, &connection).await?;
        let is_static = || invalid(format!("`{}` is static; give its fields", credential.name));
        let oauth2 = credential.oauth2.as_ref().ok_or_else(is_static)?;
        let instance = self.editor.module(&entry.module)?.ready().await?;
        let pending = PendingSignIn {
            id: hex::encode(rand::random::<[u8; 16]>()),
            expires: Instant::now() + SIGN_IN_TIMEOUT,
            state: Secret::random(),
            verifier: oauth2.pkce.then(Secret::random),
            redirect_uri,
            app: App::new(oauth2, &instance.spec.install)
                .map_err(|why| invalid(format!("cannot sign in for `{}`: {why}", entry.module)))?,
            name,
            entry,
        };
        let sign_in = SignIn { id: pending.id.clone(), url: pending.url(oauth2)? };
        let mut all = self.pending.lock();
        all.truncate(MAX_PENDING - 1);
        all.push_front(pending);
        Ok(sign_in)
    }

    pub async fn finish(&self, id: &str, redirect: Redirect) -> Result<Connection> {
        let callback: Callback =
            serde_urlencoded::from_str(&redirect.query).map_err(|_| EntryError::WrongState)?;
        let mut pending = self.take(id, &callback.state)?;
        let code = callback.code()?;
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("redirect_uri", &pending.redirect_uri),
        ];
        form.extend(pending.verifier.as_ref().map(|verifier| ("code_verifier", verifier.expose())));
        let failed = |error| EntryError::Rejected(format!("the sign-in failed: {error}"));
        let tokens = pending.app.grant(&form).await.map_err(failed)?;
        let fields = &mut pending.entry.fields;
        tokens.apply_to(fields);
        if let Some(connector) = &self.editor.module(&pending.entry.module)?.spec().connector {
            for (name, field) in &connector.connection {
                let token = tokens.field(name).filter(|_| field.source == FieldSource::Auth);
                fields.extend(token.map(|token| (name.clone(), token.clone())));
            }
            // Some providers put commas between scopes.
            let scopes = tokens.field("scope").map(|scope| scope.expose().replace(',', " "));
            fields.extend(scopes.map(|scopes| (SCOPES.into(), Secret::new(scopes))));
            let validated = self.connectors.validate(connector, &pending.name, fields);
            validated.map_err(|error| EntryError::Rejected(error.to_string()))?;
        }
        self.editor.save(&pending.name, pending.entry).await
    }

    /// A redirect with the wrong `state` leaves the sign-in pending.
    fn take(&self, id: &str, state: &str) -> Result<PendingSignIn> {
        let mut all = self.pending.lock();
        all.retain(|pending| pending.expires > Instant::now());
        let at = all.iter().position(|pending| pending.id == id);
        if at.is_some_and(|at| !all[at].state.matches(state.as_bytes())) {
            return Err(EntryError::WrongState);
        }
        at.and_then(|at| all.remove(at))
            .ok_or_else(|| EntryError::NotFound("this sign-in is over; begin another".into()))
    }
}

impl PendingSignIn {
    fn url(&self, oauth2: &OAuth2) -> Result<String> {
        let page = &self.app.authorize_url;
        let page = page.split_once('#').map_or(&**page, |(page, _)| page);
        // The address goes to a terminal and to a browser, and the user's password to the page.
        let is_safe = page.parse().is_ok_and(|address: Address| {
            address.is_confidential() && !matches!(address.origin, Origin::Unix(_))
        });
        if !is_safe {
            return Err(invalid(
                "the authorize page is neither HTTPS nor on loopback; set `oauth_authorize_url`",
            ));
        }
        let (page, own) = page.split_once('?').unwrap_or((page, ""));
        let mut query: BTreeMap<String, String> =
            serde_urlencoded::from_str(own).map_err(invalid)?;
        let mut set = |key: &str, value: &str| query.insert(key.into(), value.into());
        if !oauth2.scopes.is_empty() {
            set("scope", &oauth2.scopes.join(" "));
        }
        for (key, value) in &oauth2.authorize_params {
            set(key, value);
        }
        // These come last, so that no declared parameter replaces what the flow depends on.
        set("response_type", "code");
        set("client_id", &self.app.client_id);
        set("redirect_uri", &self.redirect_uri);
        set("state", self.state.expose());
        if let Some(verifier) = &self.verifier {
            set("code_challenge", &URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.expose())));
            set("code_challenge_method", "S256");
        }
        Ok(format!("{page}?{}", serde_urlencoded::to_string(query).map_err(invalid)?))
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
