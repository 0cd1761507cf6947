//! Identity tokens from Google's metadata server.

use std::io;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method};
use jiff::{SignedDuration, Timestamp};
use lf_base::{Mask, Secret};
use lf_protocol::{Address, display_duration};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::{Endpoint, Reply};

const HOST_VARIABLE: &str = "GCE_METADATA_HOST";
const DEFAULT_HOST: &str = "metadata.google.internal";
const PATH: &str = "/computeMetadata/v1/instance/service-accounts/default/identity";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MINT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER: usize = 16 * 1024;
/// How long before its expiry a token is renewed.
const MARGIN: SignedDuration = SignedDuration::from_mins(1);

/// The token for one audience.
pub struct GoogleIdentity {
    host: String,
    server: Endpoint,
    token: Mutex<Option<Token>>,
    masks: Mutex<Vec<Mask>>,
    /// Held while minting. Says when and why a mint last failed.
    minting: tokio::sync::Mutex<Option<(Instant, String)>>,
}

struct Token {
    secret: Secret,
    header: HeaderValue,
    renew: Timestamp,
    expiry: Timestamp,
}

impl GoogleIdentity {
    pub fn new(audience: &str) -> anyhow::Result<Self> {
        let host = std::env::var_os(HOST_VARIABLE).filter(|host| !host.is_empty());
        let host = host.map_or(DEFAULT_HOST.into(), |host| host.to_string_lossy().into_owned());
        let url =
            format!("http://{host}{PATH}?audience={}", utf8_percent_encode(audience, ESCAPED));
        let address = url.parse().ok().filter(|it: &Address| it.path.path() == PATH);
        let address = address.with_context(|| {
            format!("{HOST_VARIABLE} must be a host or `host:port`, with no scheme or path")
        })?;
        let server = Endpoint::new(address, None)?.with_header(
            HeaderName::from_static("metadata-flavor"),
            HeaderValue::from_static("Google"),
        );
        let (token, masks, minting) = Default::default();
        Ok(Self { host, server, token, masks, minting })
    }

    /// The token that [`renew`](Self::renew) left.
    pub fn header(&self) -> Option<HeaderValue> {
        self.token.lock().as_ref().map(|token| token.header.clone())
    }

    /// Teaches `mask` this token and every later one.
    pub fn hide_in(&self, mask: &Mask) {
        if let Some(token) = &*self.token.lock() {
            mask.learn(std::slice::from_ref(&token.secret));
        }
        self.masks.lock().push(mask.clone());
    }

    /// Mints a token if one is due. Callers that wait behind a mint share its outcome.
    pub async fn renew(&self) -> io::Result<()> {
        let asked = Instant::now();
        if self.is_fresh() {
            return Ok(());
        }
        let mut failure = self.minting.lock().await;
        match &*failure {
            _ if self.is_fresh() => return Ok(()),
            Some((at, why)) if *at >= asked => return Err(io::Error::other(why.clone())),
            _ => {}
        }
        let late = |_| Err(anyhow!("no answer within {}", display_duration(MINT_TIMEOUT)));
        match timeout(MINT_TIMEOUT, self.mint()).await.unwrap_or_else(late) {
            Ok(token) => {
                for mask in &*self.masks.lock() {
                    mask.learn(std::slice::from_ref(&token.secret));
                }
                *self.token.lock() = Some(token);
            }
            Err(error) => {
                let why = format!(
                    "the metadata server at {} gave no identity token ({HOST_VARIABLE} names \
                     another): {error:#}",
                    self.host
                );
                if !self.postpone() {
                    *failure = Some((Instant::now(), why.clone()));
                    return Err(io::Error::other(why));
                }
                tracing::warn!("{why}; using the last one, which has not expired");
            }
        }
        Ok(())
    }

    fn is_fresh(&self) -> bool {
        self.token.lock().as_ref().is_some_and(|token| Timestamp::now() < token.renew)
    }

    /// Puts the renewal off, if the token has time left.
    fn postpone(&self) -> bool {
        self.token.lock().as_mut().is_some_and(|token| {
            token.renew = renewal(token.expiry);
            Timestamp::now() < token.renew
        })
    }

    async fn mint(&self) -> anyhow::Result<Token> {
        let server = &self.server;
        let request = server.request(Method::GET, server.address.path.clone().into(), Bytes::new());
        let exchanged = server.exchange(server.open().await?, request, MAX_ANSWER).await;
        let Reply { status, body } = exchanged.map_err(|error| match error {
            super::ExchangeError::TooLarge(_) => anyhow!("its answer is too large to be one"),
            error => error.into(),
        })?;
        ensure!(status.is_success(), "it answered HTTP {status}");
        Token::read(&body).context("its answer is not a JWT with an `exp`")
    }
}

impl Token {
    /// The signature is for the platform to check.
    fn read(body: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Claims {
            exp: f64,
        }

        let jwt = str::from_utf8(body).ok()?.trim();
        let claims = URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
        let Claims { exp } = serde_json::from_slice(&claims).ok()?;
        let expiry = Timestamp::from_second(exp as i64).ok()?;
        let secret = Secret::new(jwt.into());
        Some(Self { header: super::bearer(&secret).ok()?, secret, renew: renewal(expiry), expiry })
    }
}

/// A margin before `expiry`, or halfway to it if that is later.
fn renewal(expiry: Timestamp) -> Timestamp {
    let left = expiry.duration_since(Timestamp::now()).max(SignedDuration::ZERO);
    expiry.checked_sub(MARGIN.min(left / 2)).unwrap_or(expiry)
}
