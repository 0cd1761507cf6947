//! Syntax errors, in words that say what to write instead.

use granit_parser::{ErrorKind, ScanError};

pub const MAX_DEPTH: usize = 64;

/// Something wrong with the YAML itself. It never quotes a value, which may be a secret.
pub struct Flaw {
    pub line: usize,
    pub key: Option<String>,
    pub message: String,
}

impl Flaw {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, key: None, message: message.into() }
    }

    pub fn too_deep(line: usize) -> Self {
        Self::new(line, format!("nested more than {MAX_DEPTH} levels deep"))
    }

    /// Explains the parser's `error` about `text`.
    pub fn of_syntax(error: &ScanError, text: &str) -> Self {
        let line = error.marker().line();
        let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let advice = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return Self::too_deep(line),
            ErrorKind::UnknownAnchor => "define it first, or quote text that starts with `*`",
            ErrorKind::UnexpectedCharacter { .. } => "quote text that starts with it",
            ErrorKind::UnclosedQuotedScalar => "close it",
            _ if source.contains("${") => "inside `[…]` or `{…}`, quote text that holds `${`",
            _ => "check the indent, use spaces for it, and quote text that starts with `[` or `{`",
        };
        let message = format!("invalid YAML: {}; {advice}", error.info());
        pasted(text).unwrap_or_else(|| Self::new(line, message))
    }
}

/// What a copy from a web page or a chat has left in text that does not parse. The parser's own
/// message for these points at some other place, and they are hard to see.
fn pasted(text: &str) -> Option<Flaw> {
    text.lines().zip(1..).find_map(|(line, number)| {
        let message = if line.starts_with("```") {
            "invalid YAML: this is a Markdown code fence; remove it"
        } else if line.trim_start_matches(' ').starts_with('\u{a0}') || line.contains(":\u{a0}") {
            "invalid YAML: this line has a no-break space; type a plain space in its place"
        } else {
            return None;
        };
        Some(Flaw::new(number, message))
    })
}
