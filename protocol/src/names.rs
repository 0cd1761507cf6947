//! The names that the protocol fixes, and the rules for those that it leaves to a module.

use crate::error::excerpt;

/// The version that a request carries.
pub const PROTOCOL_VERSION: &str = "2";

/// The header that tells a module which team's install is calling.
pub const TEAM_HEADER: &str = "x-listen-fire-team";

/// The header that holds a shared secret, unless the module names another.
pub const SECRET_HEADER: &str = "x-listen-fire-adapter-secret";

/// The `cacheScopeId` of a call made outside any run.
pub const NO_SCOPE: &str = "<none>";

/// Whether `text` matches `^[a-z][a-z0-9_]*$`.
fn is_slug(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

/// Checks a module's name, which for an adapter is also its `adapterType`.
pub fn check_module_name(name: &str) -> Result<(), String> {
    if !is_slug(name) {
        return Err(format!(
            "`{}` is not a valid name; use lower-case letters, digits and `_`, starting with a letter",
            excerpt(name)
        ));
    }
    if matches!(name, "callback" | "ask") {
        return Err(format!("`{name}` is reserved by the protocol; choose another name"));
    }
    Ok(())
}
