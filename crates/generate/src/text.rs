//! Turns any text into a string literal, a comment or an identifier, in both languages.

use std::collections::HashSet;

use serde_json::Value;

/// The capitalised names that a generated file declares or uses, and that `Idents` could also make.
const RESERVED: &str = "AsyncGenerator AsyncTypedClient AsyncTypedListen NotRequired TypeAlias \
    TypeVar TypedClient TypedDict TypedListen TypedModule EventReceipt ArrivalReceipt \
    ModuleTypes WalkHints";

/// Characters that end a line, or that change how the rest of one is shown.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

pub fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        c if is_unprintable(c) => format!("\\u{:04x}", u32::from(c)),
        c => c.into(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

/// A string, an integer or one of `booleans`, which are a language's false and true.
pub fn literal(value: &Value, booleans: [&str; 2]) -> String {
    match value {
        Value::String(text) => quoted(text),
        Value::Bool(flag) => booleans[usize::from(*flag)].into(),
        number => number.to_string(),
    }
}

/// A description on one line, unless it is blank.
pub fn one_line(doc: Option<&str>) -> Option<String> {
    let words = doc?.split(|c: char| c.is_whitespace() || is_unprintable(c));
    let line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    (!line.is_empty()).then_some(line)
}

/// Makes identifiers that differ from each other, from keywords, and from built-in names.
pub struct Idents(HashSet<String>);

impl Default for Idents {
    fn default() -> Self {
        Self(RESERVED.split(' ').map(str::to_owned).collect())
    }
}

impl Idents {
    /// Joins two or more names in Pascal case. A name that is taken gets a number.
    pub fn make(&mut self, names: &[&str]) -> String {
        let mut ident = String::from_iter(names.iter().map(|name| pascal_case(name)));
        if !ident.starts_with(|first: char| first.is_ascii_alphabetic()) {
            ident.insert(0, 'T');
        }
        let (stem, mut number) = (ident.clone(), 1);
        while !self.0.insert(ident.clone()) {
            number += 1;
            ident = format!("{stem}{number}");
        }
        ident
    }
}

/// Never empty, so that two names never make one word, which might be a keyword.
fn pascal_case(name: &str) -> String {
    let ascii = deunicode::deunicode_with_tofu(name, " ");
    let words = ascii.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let joined = String::from_iter(words.map(|word| word[..1].to_uppercase() + &word[1..]));
    if joined.is_empty() { "Unnamed".into() } else { joined }
}
