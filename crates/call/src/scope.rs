//! What a scoped token allows, decided from names alone. Free of I/O.
//!
//! A refusal quotes only what the request itself named, so it tells nothing of other customers.

use std::fmt::Display;

use anyhow::{Result, ensure};
use lf_api::listens::ListenRequest;
use lf_api::tokens::{INSUFFICIENT_SCOPE, TokenScope};
use lf_protocol::CallError;

use crate::credentials::MAX_NAME_LEN;
use crate::dispatch::refusal;

/// For each of a scope's lists.
const MAX_NAMES: usize = 100;

/// The protocol's methods that only read.
const READS: [&str; 14] = [
    "manifest",
    "listEntryPoints",
    "describe",
    "edgesFrom",
    "resolveEntity",
    "getFieldValue",
    "getRelated",
    "iterateRelatedPage",
    "iterateRelated",
    "readRecord",
    "resolveFileRef",
    "listEventTypes",
    "awaitKeys",
    "resolveAwait",
];

/// The protocol's other methods that are meant for applications. The rest are the host's business,
/// and so is any method that the protocol gains, until it is listed here.
const WRITES: [&str; 6] = [
    "createRecord",
    "updateRecord",
    "deleteRecord",
    "linkRecords",
    "unlinkRecords",
    "invokePlugin",
];

/// Who makes a request that does not carry the API token.
#[derive(Debug)]
pub struct ScopedToken {
    name: String,
    scope: TokenScope,
}

impl ScopedToken {
    /// `name` must hold no `/`, which ends it in a [qualified](Self::qualify) id.
    pub fn new(name: String, scope: TokenScope) -> Self {
        Self { name, scope }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// An id that the caller chose, such as a run's, made distinct from those of other tokens.
    pub fn qualify(&self, id: &str) -> String {
        format!("{}/{id}", self.name)
    }

    pub fn names_module(&self, module: &str) -> bool {
        covers(&self.scope.modules, module)
    }

    pub fn names_connection(&self, connection: &str) -> bool {
        covers(&self.scope.using, connection)
    }

    pub fn names_every_connection(&self) -> bool {
        self.scope.using.iter().any(|pattern| pattern == "*")
    }

    pub fn names_listen(&self, listen: &str) -> bool {
        covers(&self.scope.listens, listen)
    }

    pub fn names_every_listen(&self) -> bool {
        self.scope.listens.iter().any(|pattern| pattern == "*")
    }

    pub fn check_module(&self, module: &str) -> Result<(), CallError> {
        self.check_name(&self.scope.modules, "module", "--module", module)
    }

    pub fn check_connection(&self, connection: &str) -> Result<(), CallError> {
        self.check_name(&self.scope.using, "connection", "--using", connection)
    }

    /// A group counts as a listen.
    pub fn check_listen(&self, listen: &str) -> Result<(), CallError> {
        self.check_name(&self.scope.listens, "listen", "--listen", listen)
    }

    /// Checks all that a listen's request names, except the listen itself.
    pub fn check_listen_request(&self, request: &ListenRequest) -> Result<(), CallError> {
        self.check_module(&request.module)?;
        request.using.as_deref().map_or(Ok(()), |using| self.check_connection(using))?;
        request.group.as_deref().map_or(Ok(()), |group| self.check_listen(group))?;
        match request.fire {
            Some(_) => Err(self.refuse("cannot give a listen `fire`, which needs the API token")),
            None => Ok(()),
        }
    }

    /// For what is of use only in calls, such as files and runs.
    pub fn check_any_module(&self) -> Result<(), CallError> {
        match self.scope.modules.is_empty() {
            true => Err(self.refuse("names no module; it needs `--module`")),
            false => Ok(()),
        }
    }

    /// `what` completes "it cannot".
    pub fn check_write(&self, what: impl Display) -> Result<(), CallError> {
        match self.scope.read_only {
            true => Err(self.refuse(format_args!("is read-only, so it cannot {what}"))),
            false => Ok(()),
        }
    }

    /// Nothing says what a module's own method does, so it counts as a write.
    pub fn check_method(&self, method: &str) -> Result<(), CallError> {
        if READS.contains(&method) {
            Ok(())
        } else if WRITES.contains(&method) || lf_protocol::signature(method).is_none() {
            let method = quote(method);
            self.check_write(format_args!("call {method}, which is no read of the protocol"))
        } else {
            Err(self.refuse(format_args!("cannot call `{method}`, which needs the API token")))
        }
    }

    /// `why` is a sentence whose subject is the token.
    pub fn refuse(&self, why: impl Display) -> CallError {
        refusal(INSUFFICIENT_SCOPE, format_args!("token `{}` {why}", self.name))
    }

    fn check_name(
        &self,
        patterns: &[String],
        noun: &str,
        flag: &str,
        name: &str,
    ) -> Result<(), CallError> {
        if covers(patterns, name) {
            return Ok(());
        }
        Err(self.refuse(format_args!("does not name the {noun} {} in its `{flag}`", quote(name))))
    }
}

/// Whether `error` is a [refusal](ScopedToken::refuse), and not a module's error of the same code.
pub fn is_out_of_scope(error: &CallError) -> bool {
    error.code == INSUFFICIENT_SCOPE && error.dispatched == Some(false)
}

/// Refuses a scope that is too large, or has a name that could not mean what its author meant.
pub fn check_scope(TokenScope { modules, using, listens, .. }: &TokenScope) -> Result<()> {
    for (key, patterns) in [("modules", modules), ("using", using), ("listens", listens)] {
        ensure!(
            patterns.len() <= MAX_NAMES,
            "{key}: more than {MAX_NAMES} names; end a name in `*` to stand for many"
        );
        for pattern in patterns {
            let (stem, shown) = (pattern.strip_suffix('*').unwrap_or(pattern), quote(pattern));
            ensure!(
                (1..=MAX_NAME_LEN).contains(&pattern.len()) && !stem.contains(char::is_control),
                "{key}: {shown} is not a name of 1 to {MAX_NAME_LEN} bytes"
            );
            ensure!(!stem.contains('*'), "{key}: {shown} has a `*` that is not at its end");
        }
    }
    Ok(())
}

/// Whether `pattern` is `name`, or ends in `*` and starts as `name` does.
pub fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |stem| name.starts_with(stem))
}

fn covers(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

fn quote(name: &str) -> String {
    format!("`{}`", name[..name.floor_char_boundary(MAX_NAME_LEN)].escape_debug())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trailing_star_stands_for_more() {
        let names = ["acme", "acme-1", "acme2", "Acme", "acm", ""];
        let matched = |pattern| names.map(|name| u8::from(matches(pattern, name)));
        assert_eq!(matched("acme"), [1, 0, 0, 0, 0, 0]);
        assert_eq!(matched("acme-*"), [0, 1, 0, 0, 0, 0]);
        assert_eq!(matched("*"), [1; 6]);
    }

    #[test]
    fn every_listed_method_is_the_protocols() {
        for method in READS.iter().chain(&WRITES) {
            assert!(lf_protocol::signature(method).is_some(), "{method}");
        }
    }
}
