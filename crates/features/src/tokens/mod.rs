//! Creates, revokes and recognises scoped tokens. What a token allows is up to `lf_call::scope`.
//!
//! A stored token's record is read for each request and never cached, so a revocation counts at
//! once on every host of the store, with no message between them that could be late or lost.

mod record;
mod text;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use lf_api::tokens::{CreatedToken, Token, TokenRequest, TokenScope};
use lf_base::suggest::hint;
use lf_base::{Secret, clock, json};
use lf_call::modules::Supervisor;
use lf_call::scope::{ScopedToken, check_scope};
use lf_call::slots::Slots;
use lf_protocol::slots::{InstallKv, KvClient, KvEntry};
use lf_protocol::{CallError, Kind};
use parking_lot::RwLock;
use tokio::sync::OnceCell;

use self::record::Record;
pub use self::record::VERSION;

const INSTALL: &str = "@lf/tokens";
const MAX_NAME_LENGTH: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("{0}")]
    BadRequest(String),
    #[error("there is a token named `{0}` already; revoke it, or choose another name")]
    Taken(String),
    #[error("there is no token `{0:.100}`; `lf token list` shows them")]
    NotFound(String),
    /// A token was offered, and is refused.
    #[error("the token is not valid: {0}")]
    Invalid(String),
    #[error("the store failed: {}", .0.message)]
    Store(#[from] CallError),
}

/// The tokens that are only in memory, by their digests.
type Unstored = Arc<RwLock<HashMap<String, Arc<ScopedToken>>>>;

pub struct Tokens {
    kv: InstallKv,
    slots: Arc<Slots>,
    supervisor: Arc<Supervisor>,
    /// The store's id. A store that is a module would be asked for it each time.
    tenant: OnceCell<String>,
    unstored: Unstored,
}

/// A token that only this host knows. Dropping it revokes it.
pub struct IssuedToken {
    pub secret: Secret,
    unstored: Unstored,
}

impl Drop for IssuedToken {
    fn drop(&mut self) {
        self.unstored.write().remove(&text::digest(self.secret.expose().as_bytes()));
    }
}

impl Tokens {
    pub fn new(slots: &Arc<Slots>, supervisor: &Arc<Supervisor>) -> Arc<Self> {
        Arc::new(Self {
            kv: InstallKv::new(Arc::clone(&slots.store), INSTALL),
            slots: Arc::clone(slots),
            supervisor: Arc::clone(supervisor),
            tenant: OnceCell::new(),
            unstored: Arc::default(),
        })
    }

    /// Issues a token that lives only in memory, for the process `owner`. Its name is
    /// `process:<owner>`, which no stored token can have.
    pub fn issue(&self, owner: &str, scope: TokenScope) -> IssuedToken {
        let secret = Secret::new(format!("{}{}", text::PREFIX, Secret::random().expose()));
        let token = ScopedToken::new(format!("process:{owner}"), scope);
        self.unstored.write().insert(text::digest(secret.expose().as_bytes()), token.into());
        IssuedToken { secret, unstored: Arc::clone(&self.unstored) }
    }

    /// Whether `offered` has the form of a scoped token.
    pub fn is_scoped(offered: &[u8]) -> bool {
        offered.starts_with(text::PREFIX.as_bytes())
    }

    pub async fn authenticate(&self, offered: &[u8]) -> Result<Arc<ScopedToken>, TokenError> {
        let digest = text::digest(offered);
        if let Some(token) = self.unstored.read().get(&digest) {
            return Ok(Arc::clone(token));
        }
        let unknown = || TokenError::Invalid("it has been revoked, or is not this host's".into());
        let name = text::name_in(offered, self.tenant().await?);
        let name = name.filter(|name| is_name(name)).ok_or_else(unknown)?;
        let stored = self.kv.get(name).await?.ok_or_else(unknown)?;
        let record = Record::read(&stored).map_err(TokenError::Invalid)?;
        if !Secret::new(digest).matches(record.sha256.as_bytes()) {
            return Err(unknown());
        }
        if record.has_expired() {
            return Err(TokenError::Invalid("it has expired".into()));
        }
        Ok(ScopedToken::new(name.into(), record.scope).into())
    }

    /// A token that has expired gives up its name.
    pub async fn create(&self, request: TokenRequest) -> Result<CreatedToken, TokenError> {
        self.check(&request).map_err(|error| TokenError::BadRequest(error.to_string()))?;
        let TokenRequest { name, scope, expires } = request;
        let token = text::generate(&name, self.tenant().await?).expose().to_owned();
        let now = Timestamp::now();
        let created_at = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
        let expires_at = expires.map(|span| clock::after(created_at, span));
        let sha256 = text::digest(token.as_bytes());
        let record = Record { version: VERSION, sha256, scope, created_at, expires_at };
        let old = self.kv.get(&name).await?;
        let is_free = |old| Record::read(old).is_ok_and(|old| old.has_expired());
        if !old.as_deref().is_none_or(is_free)
            || !self.kv.compare_and_set(&name, old, json::raw(&record)).await?
        {
            return Err(TokenError::Taken(name));
        }
        tracing::info!("created the token `{name}`");
        Ok(CreatedToken { token, listed: record.into_listed(name) })
    }

    /// The stored tokens, in order of name.
    pub async fn list(&self) -> Result<Vec<Token>, TokenError> {
        let listed = |KvEntry { key: name, value }| match Record::read(&value) {
            Ok(record) => record.into_listed(name),
            Err(error) => Token { name, error: Some(error), ..Token::default() },
        };
        Ok(self.kv.list("").await?.into_iter().map(listed).collect())
    }

    pub async fn revoke(&self, name: &str) -> Result<(), TokenError> {
        if !is_name(name) || !self.kv.delete(name).await? {
            return Err(TokenError::NotFound(name.into()));
        }
        tracing::info!("revoked the token `{name}`");
        Ok(())
    }

    async fn tenant(&self) -> Result<&str, CallError> {
        Ok(self.tenant.get_or_try_init(|| self.slots.tenant()).await?)
    }

    /// Connections and listens are often created after the token, so they need not exist.
    fn check(&self, TokenRequest { name, scope, expires }: &TokenRequest) -> anyhow::Result<()> {
        anyhow::ensure!(
            is_name(name),
            "name: a token's name is up to {MAX_NAME_LENGTH} letters, digits, `_` and `-`"
        );
        anyhow::ensure!(
            expires.is_none_or(|span| !span.is_zero()),
            "expires: must be more than zero; leave it out for a token that does not expire"
        );
        check_scope(scope)?;
        let mut modules = self.supervisor.modules();
        modules.retain(|module| module.spec().kind != Some(Kind::Core));
        let known = Vec::from_iter(modules.iter().map(|module| module.name()));
        let is_unknown = |name: &&String| !name.ends_with('*') && !known.contains(&name.as_str());
        if let Some(unknown) = scope.modules.iter().find(is_unknown) {
            let hint = hint(unknown, &known);
            anyhow::bail!("modules: `{unknown}` is no module that a token can call; {hint}");
        }
        Ok(())
    }
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
