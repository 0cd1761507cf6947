//! A small language for the shapes of JSON, written as constants and checked without building a tree.

mod check;

use std::fmt;

use serde::Serialize;
use serde_json::value::RawValue;

pub(crate) use self::check::find;
use crate::error::Malformed;

/// What a JSON value must look like. An object may always hold keys that its shape does not name.
///
/// It serializes as `{"is": "list", "of": {"is": "text"}}`, for checkers in other languages.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "is", content = "of", rename_all = "camelCase")]
pub enum Shape {
    /// Any value. It is skipped, not parsed, so no number is too large and no nesting too deep.
    Any,
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool,
    /// A string.
    Text,
    /// One of these strings.
    Word(&'static [&'static str]),
    /// A finite number, zero or more.
    Amount,
    /// A whole number from the first to the second, written without a fraction or exponent.
    Whole(u32, u32),
    /// An array whose items all have one shape.
    List(&'static Shape),
    /// An object whose values all have one shape.
    Map(&'static Shape),
    /// An object with these keys, of which there are at most 64.
    Object(&'static [Key]),
    /// `null`, or else this shape.
    Nullable(&'static Shape),
    /// The first shape if the value is an array, else the second.
    ListOr(&'static Shape, &'static Shape),
    /// An object in which this key is `true`, or else this shape.
    FlagOr(&'static str, &'static Shape),
    /// An object in which this key holds the word that picks its shape.
    Tagged(&'static str, &'static [(&'static str, Shape)]),
}

/// One key of a [`Shape::Object`].
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Key {
    /// The key.
    pub name: &'static str,
    /// Whether it must be there. One that need not may also be `null`.
    pub required: bool,
    /// The shape of its value.
    pub shape: Shape,
}

pub(crate) const fn key(name: &'static str, shape: Shape) -> Key {
    Key { name, required: true, shape }
}

pub(crate) const fn optional(name: &'static str, shape: Shape) -> Key {
    Key { name, required: false, shape }
}

impl Shape {
    /// Checks a whole value. Paths start below it; a fault in the value itself is reported at `root`.
    pub fn check(&self, root: &str, value: &RawValue) -> Result<(), Malformed> {
        check::check(self, value).map_err(|fault| {
            let path = fault.path.strip_prefix('.').unwrap_or(&fault.path);
            Malformed::new(if path.is_empty() { root } else { path }, fault.problem)
        })
    }

    /// Checks the value of the key `name`, with which every path then starts.
    pub(crate) fn check_key(&self, name: &str, value: &RawValue) -> Result<(), Malformed> {
        check::check(self, value)
            .map_err(|fault| Malformed::new(format!("{name}{}", fault.path), fault.problem))
    }

    /// The fault of leaving out the key `name`, which should have this shape.
    pub(crate) fn missing(&self, name: &str) -> Malformed {
        Malformed::new(name, format!("missing; expected {self}"))
    }
}

/// Completes "expected …".
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("a value"),
            Self::Null => f.write_str("null"),
            Self::Bool => f.write_str("true or false"),
            Self::Text => f.write_str("a string"),
            Self::Word(words) => f.write_str(&one_of(words.iter().copied())),
            Self::Amount => f.write_str("a number, zero or more"),
            Self::Whole(least, most) => write!(f, "a whole number from {least} to {most}"),
            Self::List(_) => f.write_str("an array"),
            Self::Map(_) | Self::Object(_) | Self::FlagOr(..) | Self::Tagged(..) => {
                f.write_str("an object")
            }
            Self::Nullable(shape) => write!(f, "{shape} or null"),
            Self::ListOr(list, other) => write!(f, "{other} or {list}"),
        }
    }
}

fn one_of<'a>(words: impl Iterator<Item = &'a str>) -> String {
    format!("one of {}", words.map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(", "))
}
