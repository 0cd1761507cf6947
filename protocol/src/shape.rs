//! A small language for the shapes of JSON, written as constants and checked without building a
//! tree.
//!
//! A check is one pass that also validates the JSON, and decodes only what it must compare. Only a
//! union looks at a value twice, to learn which shape applies. Recursion follows the shape, never the data, so it is shallow.

use std::fmt;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::error::{Malformed, excerpt};
use crate::scanner::{Invalid, Scanner};
use crate::tokens::unquote;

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
    /// The first shape if the value is an object with this key, else the second. Only results have
    /// it.
    KeyOr(&'static str, &'static Shape, &'static Shape),
    /// An object in which this key holds the word that picks its shape.
    Tagged(&'static str, &'static [(&'static str, Shape)]),
}

/// One key of a [`Shape::Object`].
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Key {
    /// The key.
    pub name: &'static str,
    /// Whether the key must be present. An optional key may also be `null`.
    pub required: bool,
    /// The shape of its value.
    pub shape: Shape,
}

/// A [`Shape::Object`], as in `object! { "id": Text, "note?": Text }`. A key that ends with `?` is
/// optional.
macro_rules! object {
    ($($name:literal: $shape:expr),+ $(,)?) => {
        $crate::shape::Shape::Object(&[$($crate::shape::key($name, $shape)),+])
    };
}

pub(crate) use object;

pub(crate) const fn key(name: &'static str, shape: Shape) -> Key {
    match name.as_bytes() {
        [stem @ .., b'?'] => Key { name: name.split_at(stem.len()).0, required: false, shape },
        _ => Key { name, required: true, shape },
    }
}

impl Shape {
    /// Checks a whole value. Paths start below it; a fault in the value itself is reported at
    /// `root`.
    pub fn check(&self, root: &str, value: &RawValue) -> Result<(), Malformed> {
        self.check_text(root, value.get())
    }

    /// As [`check`](Self::check), for text that is known to be JSON.
    pub(crate) fn check_text(&self, root: &str, value: &str) -> Result<(), Malformed> {
        walk(self, &mut Scanner::new(value)).map_err(|fault| {
            let path = fault.path.strip_prefix('.').unwrap_or(&fault.path);
            Malformed::new(if path.is_empty() { root } else { path }, fault.problem)
        })
    }

    /// Checks the value of the key `name`, with which every path then starts.
    pub(crate) fn check_key(&self, name: &str, value: &str) -> Result<(), Malformed> {
        walk(self, &mut Scanner::new(value))
            .map_err(|fault| Malformed::new(format!("{name}{}", fault.path), fault.problem))
    }

    /// Advances past the next value, if that is valid JSON of this shape.
    pub(crate) fn walk(&self, json: &mut Scanner<'_>) -> Result<(), Invalid> {
        walk(self, json).map_err(|_| Invalid)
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
            Self::Whole(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::List(_) => f.write_str("an array"),
            Self::Map(_)
            | Self::Object(_)
            | Self::FlagOr(..)
            | Self::KeyOr(..)
            | Self::Tagged(..) => f.write_str("an object"),
            Self::Nullable(shape) => write!(f, "{shape} or null"),
            Self::ListOr(list, other) => write!(f, "{other} or {list}"),
        }
    }
}

fn one_of<'a>(words: impl Iterator<Item = &'a str>) -> String {
    format!("one of {}", words.map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(", "))
}

/// What is wrong, and where. Each step of the path is added as the walk returns through it.
struct Fault {
    path: String,
    problem: String,
}

impl Fault {
    fn here(problem: String) -> Self {
        Self { path: String::new(), problem }
    }

    fn under(mut self, step: fmt::Arguments<'_>) -> Self {
        self.path.insert_str(0, &step.to_string());
        self
    }

    fn mismatch(expected: &Shape, first: u8) -> Self {
        let got = match first {
            b'{' => "an object",
            b'[' => "an array",
            b'"' => "a string",
            b't' | b'f' => "a boolean",
            b'n' => "null",
            _ => "a number",
        };
        Self::here(format!("expected {expected}, got {got}"))
    }
}

impl From<Invalid> for Fault {
    fn from(_: Invalid) -> Self {
        Self::here("not valid JSON".into())
    }
}

/// The value of a key of `object`, as it is written. Of two equal keys the last counts.
pub(crate) fn find<'a>(name: &str, object: &'a RawValue) -> Option<&'a str> {
    look_ahead(name, Scanner::new(object.get()))
}

/// Checks the next value, and advances past it.
fn walk(shape: &Shape, json: &mut Scanner<'_>) -> Result<(), Fault> {
    let first = json.peek().ok_or(Invalid)?;
    let mut take_if = |fits: &dyn Fn(&str) -> bool| match fits(json.value()?) {
        true => Ok(()),
        false => Err(Fault::here(format!("expected {shape}"))),
    };
    match (*shape, first) {
        (Shape::Any, _)
        | (Shape::Bool, b't' | b'f')
        | (Shape::Text, b'"')
        | (Shape::Null | Shape::Nullable(_), b'n')
        | (Shape::List(Shape::Any), b'[')
        | (Shape::Object([]) | Shape::Map(Shape::Any), b'{') => take_if(&|_| true),
        (Shape::Word(words), b'"') => {
            take_if(&|text| words.iter().any(|word| is_string(text, word)))
        }
        (Shape::Amount, b'-' | b'0'..=b'9') => {
            take_if(&|text| text.parse().is_ok_and(|n: f64| n.is_finite() && n >= 0.0))
        }
        (Shape::Whole(min, max), b'-' | b'0'..=b'9') => {
            take_if(&|text| text.parse().is_ok_and(|n| (min..=max).contains(&n)))
        }
        (Shape::FlagOr(flag, shape), _) => walk_unless_flagged(flag, shape, json),
        (Shape::KeyOr(key, with, without), _) => {
            let has_key = look_ahead(key, json.clone()).is_some_and(|value| value != "null");
            walk(if has_key { with } else { without }, json)
        }
        (Shape::ListOr(shape, _), b'[') | (Shape::ListOr(_, shape) | Shape::Nullable(shape), _) => {
            walk(shape, json)
        }
        (Shape::Tagged(tag, variants), b'{') => walk(variant(tag, variants, json.clone())?, json),
        (Shape::List(items), b'[') => walk_list(items, json),
        (Shape::Map(values), b'{') => walk_map(values, json),
        (Shape::Object(keys), b'{') => walk_object(keys, json),
        _ => Err(Fault::mismatch(shape, first)),
    }
}

/// The flag is looked for only if the shape does not fit, which spares most values a second pass.
fn walk_unless_flagged(flag: &str, shape: &Shape, json: &mut Scanner<'_>) -> Result<(), Fault> {
    let start = json.clone();
    walk(shape, json).or_else(|fault| {
        *json = start.clone();
        if look_ahead(flag, start) == Some("true") { walk(&Shape::Any, json) } else { Err(fault) }
    })
}

fn walk_list(items: &Shape, json: &mut Scanner<'_>) -> Result<(), Fault> {
    let mut index = 0_usize;
    json.items(|json| {
        walk(items, json).map_err(|fault| fault.under(format_args!("[{index}]")))?;
        index += 1;
        Ok(())
    })
}

fn walk_map(values: &Shape, json: &mut Scanner<'_>) -> Result<(), Fault> {
    json.members(|json, name| {
        walk(values, json).map_err(|fault| {
            let name = excerpt(&String::from_utf8_lossy(&unquote(name).unwrap_or_default()));
            fault.under(format_args!(".{name}"))
        })
    })
}

fn walk_object(keys: &'static [Key], json: &mut Scanner<'_>) -> Result<(), Fault> {
    let mut seen = 0_u64;
    json.members(|json, name| {
        let name = unquote(name).unwrap_or_default();
        let Some(index) = keys.iter().position(|key| *name == *key.name.as_bytes()) else {
            return Ok(json.value().map(drop)?);
        };
        let key = &keys[index];
        seen |= 1 << index;
        let shape = if key.required { key.shape } else { Shape::Nullable(&key.shape) };
        walk(&shape, json).map_err(|fault| fault.under(format_args!(".{}", key.name)))
    })?;
    let absent = keys.iter().enumerate().find(|(at, key)| key.required && seen & 1 << at == 0);
    let Some((_, key)) = absent else { return Ok(()) };
    Err(Fault { path: format!(".{}", key.name), problem: key.shape.missing(key.name).problem })
}

fn variant<'s>(
    tag: &str,
    variants: &'s [(&str, Shape)],
    object: Scanner<'_>,
) -> Result<&'s Shape, Fault> {
    let given = look_ahead(tag, object);
    let picked = given.and_then(|given| variants.iter().find(|(word, _)| is_string(given, word)));
    picked.map(|(_, shape)| shape).ok_or_else(|| {
        let missing = if given.is_none() { "missing; " } else { "" };
        let words = one_of(variants.iter().map(|&(word, _)| word));
        Fault::here(format!("{missing}expected {words}")).under(format_args!(".{tag}"))
    })
}

fn look_ahead<'a>(name: &str, mut object: Scanner<'a>) -> Option<&'a str> {
    let mut found = None;
    let read = object.members(|json, key| {
        let value = json.value()?;
        found = if is_string(key, name) { Some(value) } else { found };
        Ok::<_, Invalid>(())
    });
    read.ok().and(found)
}

fn is_string(token: &str, word: &str) -> bool {
    unquote(token).is_some_and(|text| *text == *word.as_bytes())
}
