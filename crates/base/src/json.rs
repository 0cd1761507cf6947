//! Works on JSON as text, for the places where decoding it would lose key order or digits.

use std::collections::HashMap;
use std::fmt::Write;

use indexmap::IndexMap;
use lf_protocol::Tokens;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// Deeper levels share this indent, so that output stays in proportion to input.
const MAX_INDENT: usize = 32;
const MAX_EXCERPT: usize = 160;

pub fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// The value that these keys lead to, through objects and arrays.
pub fn at<'a, 'k>(
    json: &'a RawValue,
    path: impl IntoIterator<Item = &'k str>,
) -> Option<&'a RawValue> {
    path.into_iter().try_fold(json, |json, key| match json.get().starts_with('[') {
        true => Vec::<&RawValue>::deserialize(json).ok()?.get(key.parse::<usize>().ok()?).copied(),
        false => HashMap::<String, &RawValue>::deserialize(json).ok()?.remove(key),
    })
}

/// For a value that cannot fail to serialize, such as text.
pub fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    to_raw_value(value).unwrap_or_default()
}

/// An object of these keys, in this order.
pub fn object<'a>(keys: impl IntoIterator<Item = (&'a str, &'a RawValue)>) -> Box<RawValue> {
    raw(&IndexMap::<_, _>::from_iter(keys))
}

/// An object that can be edited key by key. Other keys keep their order and their exact values.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(transparent)]
pub struct Object(IndexMap<String, Box<RawValue>>);

impl Object {
    pub fn get(&self, key: &str) -> Option<&RawValue> {
        self.0.get(key).map(|value| &**value)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        String::deserialize(self.get(key)?).ok()
    }

    pub fn object(&self, key: &str) -> Option<Self> {
        Self::deserialize(self.get(key)?).ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn set(&mut self, key: &str, value: Box<RawValue>) {
        self.0.insert(key.into(), value);
    }

    pub fn remove(&mut self, key: &str) {
        self.0.shift_remove(key);
    }
}

/// The same value on one line, safe to print on a terminal.
pub fn compact(json: &RawValue) -> String {
    let mut out = String::with_capacity(json.get().len());
    Tokens::new(json).for_each(|token| push_printable(&mut out, token));
    out
}

/// The start of [`compact`], for a message.
pub fn excerpt(json: &RawValue) -> String {
    let text = compact(json);
    match text.floor_char_boundary(MAX_EXCERPT) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text,
    }
}

/// The same value indented for reading, safe to print on a terminal.
pub fn pretty(json: &RawValue) -> String {
    let mut out = String::with_capacity(json.get().len());
    let (mut depth, mut previous) = (0, "");
    for token in Tokens::new(json) {
        let (opened, closes) = (matches!(previous, "{" | "["), matches!(token, "}" | "]"));
        depth = depth + usize::from(opened) - usize::from(closes);
        if opened != closes || previous == "," {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth.min(MAX_INDENT)));
        } else if previous == ":" {
            out.push(' ');
        }
        push_printable(&mut out, token);
        previous = token;
    }
    out
}

/// Escapes DEL and the C1 controls, which JSON allows in a string and terminals act on.
fn push_printable(out: &mut String, token: &str) {
    for character in token.chars() {
        if character.is_control() {
            let _ = write!(out, "\\u{:04x}", u32::from(character));
        } else {
            out.push(character);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raw(text: &str) -> &RawValue {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn layout_changes_and_nothing_else() {
        let json =
            raw("{ \"z\" : [ 1.0 , {} , 123456789012345678901234567890 ],\n\"a\":\"\\\\\\\" ,\" }");
        assert_eq!(compact(json), r#"{"z":[1.0,{},123456789012345678901234567890],"a":"\\\" ,"}"#);
        assert_eq!(
            pretty(json),
            "{\n  \"z\": [\n    1.0,\n    {},\n    123456789012345678901234567890\n  ],\n  \"a\": \"\\\\\\\" ,\"\n}"
        );
    }

    #[test]
    fn bare_controls_are_escaped() {
        assert_eq!(compact(raw("\"a\u{9b}2J\u{7f}\"")), r#""a\u009b2J\u007f""#);
    }
}
