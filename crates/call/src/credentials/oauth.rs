//! An install's OAuth 2 app, and the grants that it makes at the provider's token endpoint.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use jiff::Timestamp;
use lf_base::{Mask, Secret};
use lf_http::{Endpoint, Reply};
use lf_protocol::{Address, ClientAuth, OAuth2, Origin, display_duration};
use lf_supervisor::logs;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::fields::{ACCESS_TOKEN, EXPIRES_AT, Fields, REFRESH_TOKEN};

pub const GRANT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_SIZE: usize = 128 * 1024;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct App {
    pub authorize_url: String,
    pub client_id: String,
    /// A public client has none.
    client_secret: Option<Secret>,
    client_auth: ClientAuth,
    token_url: Address,
}

/// The token endpoint's answer to a grant.
pub struct Tokens {
    access: Secret,
    refresh: Option<Secret>,
    expires_at: Option<Timestamp>,
    /// Every string in the answer, such as `scope`.
    rest: Fields,
}

/// No message holds a secret of the grant's, even if the provider's answer did.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GrantError {
    /// The code or refresh token is no good, and only signing in again will help.
    #[error("{0}")]
    Refused(String),
    /// The provider or the network failed. The code or refresh token may still be good.
    #[error("{0}")]
    Failed(String),
}

impl App {
    pub fn new(declared: &OAuth2, install: &Fields) -> anyhow::Result<Self> {
        let field = |name| install.get(name).map(Secret::expose).filter(|value| !value.is_empty());
        let client_id =
            field("client_id").context("its install has no `client_id`; run `lf connect`")?;
        let token_url = field("oauth_token_url").unwrap_or(&declared.token_url);
        let token_url: Address =
            token_url.parse().map_err(|error| anyhow!("its token URL: {error}"))?;
        // A manifest must not be able to aim the host at a socket.
        ensure!(
            token_url.is_confidential() && !matches!(token_url.origin, Origin::Unix(_)),
            "its token URL is neither HTTPS nor loopback, so no secret can go there"
        );
        Ok(Self {
            authorize_url: field("oauth_authorize_url").unwrap_or(&declared.authorize_url).into(),
            client_id: client_id.to_owned(),
            client_secret: field("client_secret").map(|secret| Secret::new(secret.into())),
            client_auth: declared.client_auth,
            token_url,
        })
    }

    /// Posts `form`, once, with the app's client credentials added.
    pub async fn grant(&self, form: &[(&str, &str)]) -> Result<Tokens, GrantError> {
        let sent = form.iter().filter(|(name, _)| !matches!(*name, "grant_type" | "redirect_uri"));
        let secrets =
            sent.map(|(_, value)| *value).chain(self.client_secret.as_ref().map(Secret::expose));
        let spellings = |value: &str| [value.to_owned(), encode(value), form_encode(value)];
        let secrets = secrets.flat_map(spellings).chain(self.basic_auth());
        let mask = Mask::new(&secrets.map(Secret::new).collect::<Vec<_>>());
        let failed = |cause: &dyn Display| {
            GrantError::Failed(mask.text(&format!("the token endpoint {cause:#}")).into())
        };

        let asked = Timestamp::now();
        let reply = tokio::time::timeout(GRANT_TIMEOUT, self.post(form)).await;
        let silent =
            |_| failed(&format_args!("was silent for {}", display_duration(GRANT_TIMEOUT)));
        let reply = reply.map_err(silent)?.context("gave no answer");
        let Reply { status, body, .. } = reply.map_err(|error| failed(&error))?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if let Some(tokens) = Tokens::read(&answer, asked).filter(|_| status.is_success()) {
            return Ok(tokens);
        }
        let details = ["error", "error_description"]
            .map(|key| answer[key].as_str().map(|text| format!(": {text}")));
        let details = logs::plain(&mask.text(&details.into_iter().flatten().collect::<String>()));
        let details = &details[..details.floor_char_boundary(300)];
        let is_final = !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS;
        if is_final && answer["error"] == "invalid_grant" {
            return Err(GrantError::Refused(format!("the provider answered{details}")));
        }
        Err(failed(&format_args!("answered HTTP {status} and no token{details}")))
    }

    async fn post(&self, form: &[(&str, &str)]) -> anyhow::Result<Reply> {
        let mut endpoint = Endpoint::new(self.token_url.clone(), None)?
            .with_header(CONTENT_TYPE, "application/x-www-form-urlencoded".try_into()?)
            .with_header(ACCEPT, "application/json".try_into()?)
            .with_header(USER_AGENT, concat!("lf/", env!("CARGO_PKG_VERSION")).try_into()?);
        let mut form = form.to_vec();
        if let Some(basic_auth) = self.basic_auth() {
            let value = format!("Basic {basic_auth}").try_into()?;
            endpoint = endpoint.with_header(AUTHORIZATION, value);
        } else {
            form.push(("client_id", &self.client_id));
            form.extend(self.client_secret.iter().map(|secret| ("client_secret", secret.expose())));
        }
        let request = endpoint.post(serde_urlencoded::to_string(form)?.into());
        Ok(endpoint.send(|| request.clone(), MAX_ANSWER_SIZE).await?)
    }

    /// RFC 6749, section 2.3.1: both parts are form-encoded first.
    fn basic_auth(&self) -> Option<String> {
        let secret =
            self.client_secret.as_ref().filter(|_| self.client_auth == ClientAuth::Basic)?;
        let pair = format!("{}:{}", encode(&self.client_id), encode(secret.expose()));
        Some(BASE64_STANDARD.encode(pair))
    }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Encodes `text` as a form's body does, which differs from [`encode`] in a space, `*` and `~`.
fn form_encode(text: &str) -> String {
    let pair = serde_urlencoded::to_string([("", text)]).unwrap_or_default();
    pair.trim_start_matches('=').to_owned()
}

impl Tokens {
    fn read(answer: &Value, asked: Timestamp) -> Option<Self> {
        let text = |name: &str| answer[name].as_str().filter(|text| !text.is_empty());
        let token = |name: &str| Some(Secret::new(text(name)?.into()));
        let seconds = answer["expires_in"].as_f64();
        let seconds = seconds.or_else(|| text("expires_in")?.trim().parse().ok());
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let expires_at = life.and_then(|life| asked.checked_add(life).ok());
        let names = answer.as_object()?.keys();
        let rest = names.filter_map(|name| Some((name.clone(), token(name)?))).collect();
        Some(Self { access: token(ACCESS_TOKEN)?, refresh: token(REFRESH_TOKEN), expires_at, rest })
    }

    /// Any string in the provider's answer.
    pub fn field(&self, name: &str) -> Option<&Secret> {
        self.rest.get(name)
    }

    /// Keeps the old refresh token if there is no new one, but never keeps the old expiry.
    pub fn apply_to(&self, fields: &mut Fields) {
        fields.insert(ACCESS_TOKEN.into(), self.access.clone());
        fields.extend(self.refresh.clone().map(|token| (REFRESH_TOKEN.into(), token)));
        fields.remove(EXPIRES_AT);
        fields
            .extend(self.expires_at.map(|at| (EXPIRES_AT.into(), Secret::new(format!("{at:.3}")))));
    }
}
