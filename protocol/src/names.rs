//! The names that the protocol fixes, and the rules for those that it leaves to a module.

use crate::error::{ParseError, excerpt};

/// The version that a request carries.
pub const PROTOCOL_VERSION: &str = "2";

/// The header that tells a module which team's install is calling.
pub const TEAM_HEADER: &str = "x-listen-fire-team";

/// The header that holds a shared secret, unless the module names another.
pub const SECRET_HEADER: &str = "x-listen-fire-adapter-secret";

/// The `cacheScopeId` of a call made outside any run.
pub const NO_SCOPE: &str = "<none>";

/// Checks a module's name, which for an adapter is also its `adapterType`.
pub fn check_module_name(name: &str) -> Result<(), ParseError> {
    let is_slug = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    let problem = if !is_slug {
        "is not a valid name; use lower-case letters, digits and `_`, starting with a letter"
    } else if matches!(name, "callback" | "ask") {
        "is reserved by the protocol; choose another name"
    } else {
        return Ok(());
    };
    Err(ParseError::new(format!("`{}` {problem}", excerpt(name))))
}
