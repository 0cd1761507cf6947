//! The authorization-code flow, in two steps. The client secret and the PKCE verifier stay here.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use lf_api::connections::{Connection, Redirect, SignIn, SignInRequest};
use lf_base::Secret;
use lf_call::credentials::oauth::App;
use lf_config::{Entry, FieldSource};
use lf_features::connectors::SCOPES;
use lf_protocol::{Address, OAuth2, Origin};
use parking_lot::Mutex;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::EntryError;
use crate::host::Host;

/// How long a sign-in waits for its redirect.
pub const SIGN_IN_TIME: Duration = Duration::from_secs(600);
/// Beyond this the oldest gives way, so that abandoned ones never block a new one.
const MOST_WAITING: usize = 64;
const LONGEST_REASON: usize = 300;

#[derive(Default)]
pub struct Waiting(Mutex<VecDeque<Begun>>);

struct Begun {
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

impl Host {
    pub async fn begin_sign_in(&self, request: SignInRequest) -> Result<SignIn, EntryError> {
        let SignInRequest { entry: name, connection, redirect_uri } = request;
        let (entry, credential) = self.draft(&name, &connection).await?;
        let oauth2 = credential.oauth2.as_ref().ok_or_else(|| {
            EntryError::Invalid(format!("`{}` is static; give its fields", credential.name))
        })?;
        let instance = self.module(&entry.module)?.ready().await?;
        let begun = Begun {
            id: hex::encode(rand::random::<[u8; 16]>()),
            expires: Instant::now() + SIGN_IN_TIME,
            state: Secret::random(),
            verifier: oauth2.pkce.then(Secret::random),
            redirect_uri,
            app: App::new(oauth2, &instance.spec.install).map_err(|why| {
                EntryError::Invalid(format!("cannot sign in for `{}`: {why}", entry.module))
            })?,
            name,
            entry,
        };
        let sign_in = SignIn { id: begun.id.clone(), url: begun.url(oauth2)? };
        self.desk.sign_ins.add(begun);
        Ok(sign_in)
    }

    pub async fn finish_sign_in(
        &self,
        id: &str,
        Redirect { query }: Redirect,
    ) -> Result<Connection, EntryError> {
        let callback: Callback =
            serde_urlencoded::from_str(&query).map_err(|_| EntryError::WrongState)?;
        let mut begun = self.desk.sign_ins.take(id, &callback.state)?;
        let code = callback.code()?;
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("redirect_uri", &begun.redirect_uri),
        ];
        form.extend(begun.verifier.as_ref().map(|it| ("code_verifier", it.expose())));
        let tokens = begun
            .app
            .grant(&form)
            .await
            .map_err(|error| EntryError::Rejected(format!("the sign-in failed: {error}")))?;
        tokens.apply_to(&mut begun.entry.fields);
        if let Some(connector) = &self.module(&begun.entry.module)?.spec().connector {
            let given =
                connector.connection.iter().filter(|(_, it)| it.source == FieldSource::Auth);
            let given =
                given.filter_map(|(name, _)| Some((name.clone(), tokens.field(name)?.clone())));
            // Some providers put commas between scopes.
            let scopes = tokens.field("scope").map(|it| Secret::new(it.expose().replace(',', " ")));
            begun.entry.fields.extend(given.chain(scopes.map(|it| (SCOPES.into(), it))));
            self.connectors
                .vet(connector, &begun.name, &begun.entry.fields)
                .map_err(EntryError::Rejected)?;
        }
        let _turn = self.desk.turn.lock().await;
        self.keep_connection(&begun.name, begun.entry).await
    }
}

impl Waiting {
    fn add(&self, begun: Begun) {
        let mut waiting = self.0.lock();
        waiting.truncate(MOST_WAITING - 1);
        waiting.push_front(begun);
    }

    /// A redirect with another `state` leaves the sign-in waiting for its own.
    fn take(&self, id: &str, state: &str) -> Result<Begun, EntryError> {
        let mut waiting = self.0.lock();
        waiting.retain(|begun| begun.expires > Instant::now());
        let at = waiting.iter().position(|begun| begun.id == id);
        if at.is_some_and(|at| !waiting[at].state.matches(state.as_bytes())) {
            return Err(EntryError::WrongState);
        }
        at.and_then(|at| waiting.remove(at))
            .ok_or_else(|| EntryError::NotFound("this sign-in is over; begin another".into()))
    }
}

impl Begun {
    fn url(&self, oauth2: &OAuth2) -> Result<String, EntryError> {
        let page = &self.app.authorize_url;
        let page = page.split_once('#').map_or(&**page, |(page, _)| page);
        // The address goes to a terminal and to a browser, and the user's password to the page.
        let is_safe = page
            .parse()
            .is_ok_and(|it: Address| it.is_confidential() && !matches!(it.origin, Origin::Unix(_)));
        if !is_safe {
            return Err(EntryError::Invalid(
                "the authorize page is neither HTTPS nor on loopback; set `oauth_authorize_url`"
                    .into(),
            ));
        }
        let (page, own) = page.split_once('?').unwrap_or((page, ""));
        let invalid = |error: &dyn std::error::Error| EntryError::Invalid(error.to_string());
        let mut query: BTreeMap<String, String> =
            serde_urlencoded::from_str(own).map_err(|it| invalid(&it))?;
        let mut set = |key: &str, value: &str| query.insert(key.into(), value.into());
        if !oauth2.scopes.is_empty() {
            set("scope", &oauth2.scopes.join(" "));
        }
        for (key, value) in &oauth2.authorize_params {
            set(key, value);
        }
        // Last, so that no declaration replaces what the flow depends on.
        set("response_type", "code");
        set("client_id", &self.app.client_id);
        set("redirect_uri", &self.redirect_uri);
        set("state", self.state.expose());
        if let Some(verifier) = &self.verifier {
            set("code_challenge", &URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.expose())));
            set("code_challenge_method", "S256");
        }
        Ok(format!("{page}?{}", serde_urlencoded::to_string(query).map_err(|it| invalid(&it))?))
    }
}

impl Callback {
    fn code(self) -> Result<String, EntryError> {
        let why = match (self.error, self.error_description, self.code) {
            (None, _, Some(code)) => return Ok(code),
            (None, _, None) => "its redirect has no `code`".into(),
            (Some(error), None, _) => error,
            (Some(error), Some(description), _) => format!("{error}: {description}"),
        };
        let why = &why[..why.floor_char_boundary(LONGEST_REASON)];
        Err(EntryError::Rejected(format!("the provider refused the sign-in: {why}")))
    }
}
