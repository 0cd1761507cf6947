//! The text of a stored token: `lft_<name>_<256 random bits><check>`, with the last two in hex.
//!
//! The name finds the token's record. The check is a hash of the rest and of the store's id, so
//! that a made-up token is refused without asking the store. It proves nothing: the record does.

use lf_base::Secret;
use sha2::{Digest, Sha256};

/// It lets a secret scanner, and the host, tell a scoped token from other text.
pub const PREFIX: &str = "lft_";
const CHECK_BYTES: usize = 8;

pub fn generate(name: &str, tenant: &str) -> Secret {
    let body = format!("{PREFIX}{name}_{}", Secret::random().expose());
    Secret::new(format!("{body}{}", check(&body, tenant)))
}

/// The name in `token`, if its check is right.
pub fn name_in<'a>(token: &'a [u8], tenant: &str) -> Option<&'a str> {
    let token = str::from_utf8(token).ok()?;
    let (body, given) = token.split_at_checked(token.len().checked_sub(2 * CHECK_BYTES)?)?;
    let (name, _) = body.strip_prefix(PREFIX)?.rsplit_once('_')?;
    Secret::new(check(body, tenant)).matches(given.as_bytes()).then_some(name)
}

/// What is kept of a token. A token is too random to guess, so a slow hash would add nothing.
pub fn digest(token: &[u8]) -> String {
    hex::encode(Sha256::digest(token))
}

fn check(body: &str, tenant: &str) -> String {
    hex::encode(&Sha256::new().chain_update(body).chain_update(tenant).finalize()[..CHECK_BYTES])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_passes_and_only_at_its_own_store() {
        let token = generate("night_job", "store").expose().as_bytes().to_vec();
        assert_eq!(name_in(&token, "store"), Some("night_job"));
        assert_eq!(name_in(&token, "other"), None);
        for at in 0..token.len() {
            let changed = [&token[..at], "é".as_bytes(), &token[at + 1..]].concat();
            assert_eq!([name_in(&changed, "store"), name_in(&token[..at], "store")], [None; 2]);
        }
    }
}
