//! Walks JSON text against a [`Shape`], in one pass that decodes only what it must compare.
//!
//! Only a union looks ahead, to learn which shape applies. Recursion follows the shape, never the
//! data, so it is shallow.

use std::fmt;

use serde_json::value::RawValue;

use super::{Key, Shape, one_of};
use crate::error::excerpt;
use crate::tokens::{Tokens, unquote};

/// What is wrong, and where. Each step of the path is added as the walk returns through it.
pub(super) struct Fault {
    pub path: String,
    pub problem: String,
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

pub(super) fn check(shape: &Shape, value: &RawValue) -> Result<(), Fault> {
    walk(shape, &mut Tokens::new(value))
}

/// The value of a key of `object`, as it is written. Of two equal keys the last counts.
pub(crate) fn find<'a>(name: &str, object: &'a RawValue) -> Option<&'a str> {
    look_ahead(name, Tokens::new(object))
}

/// Checks the next value, and leaves it behind.
fn walk(shape: &Shape, json: &mut Tokens<'_>) -> Result<(), Fault> {
    let first = json.peek().unwrap_or(b'n');
    let mut take_if = |fits: &dyn Fn(&str) -> bool| match json.value().is_some_and(fits) {
        true => Ok(()),
        false => Err(Fault::here(format!("expected {shape}"))),
    };
    match (*shape, first) {
        (Shape::Any, _)
        | (Shape::Bool, b't' | b'f')
        | (Shape::Text, b'"')
        | (Shape::Null | Shape::Nullable(_), b'n') => take_if(&|_| true),
        (Shape::Word(words), b'"') => take_if(&|text| words.iter().any(|word| spells(text, word))),
        (Shape::Amount, b'-' | b'0'..=b'9') => {
            take_if(&|text| text.parse().is_ok_and(|n: f64| n.is_finite() && n >= 0.0))
        }
        (Shape::Whole(least, most), b'-' | b'0'..=b'9') => {
            take_if(&|text| text.parse().is_ok_and(|n| (least..=most).contains(&n)))
        }
        (Shape::FlagOr(flag, _), _) if look_ahead(flag, json.clone()) == Some("true") => {
            walk(&Shape::Any, json)
        }
        (Shape::ListOr(shape, _), b'[')
        | (Shape::ListOr(_, shape) | Shape::FlagOr(_, shape) | Shape::Nullable(shape), _) => {
            walk(shape, json)
        }
        (Shape::Tagged(tag, variants), b'{') => walk(variant(tag, variants, json.clone())?, json),
        (Shape::List(items), b'[') => list(items, json),
        (Shape::Map(values), b'{') => map(values, json),
        (Shape::Object(keys), b'{') => object(keys, json),
        _ => Err(Fault::mismatch(shape, first)),
    }
}

fn list(items: &Shape, json: &mut Tokens<'_>) -> Result<(), Fault> {
    json.part();
    let mut index = 0_usize;
    while json.peek().is_some_and(|first| first != b']') {
        walk(items, json).map_err(|fault| fault.under(format_args!("[{index}]")))?;
        index += 1;
    }
    json.part();
    Ok(())
}

fn map(values: &Shape, json: &mut Tokens<'_>) -> Result<(), Fault> {
    if matches!(values, Shape::Any) {
        return walk(values, json);
    }
    json.part();
    while let Some(name) = json.value() {
        walk(values, json).map_err(|fault| {
            let name = excerpt(&String::from_utf8_lossy(&unquote(name).unwrap_or_default()));
            fault.under(format_args!(".{name}"))
        })?;
    }
    Ok(())
}

fn object(keys: &'static [Key], json: &mut Tokens<'_>) -> Result<(), Fault> {
    json.part();
    let mut seen = 0_u64;
    while let Some(name) = json.value().and_then(unquote) {
        let Some((index, key)) =
            keys.iter().enumerate().find(|(_, key)| *name == *key.name.as_bytes())
        else {
            json.value();
            continue;
        };
        seen |= 1 << index;
        let shape = if key.required { key.shape } else { Shape::Nullable(&key.shape) };
        walk(&shape, json).map_err(|fault| fault.under(format_args!(".{}", key.name)))?;
    }
    match keys.iter().enumerate().find(|(index, key)| key.required && seen & 1 << index == 0) {
        Some((_, key)) => {
            let missing = key.shape.missing(key.name);
            Err(Fault::here(missing.problem).under(format_args!(".{}", missing.path)))
        }
        None => Ok(()),
    }
}

fn variant<'s>(
    tag: &str,
    variants: &'s [(&str, Shape)],
    object: Tokens<'_>,
) -> Result<&'s Shape, Fault> {
    let given = look_ahead(tag, object);
    let picked = given.and_then(|given| variants.iter().find(|(word, _)| spells(given, word)));
    picked.map(|(_, shape)| shape).ok_or_else(|| {
        let missing = if given.is_none() { "missing; " } else { "" };
        let words = one_of(variants.iter().map(|&(word, _)| word));
        Fault::here(format!("{missing}expected {words}")).under(format_args!(".{tag}"))
    })
}

fn look_ahead<'a>(name: &str, mut json: Tokens<'a>) -> Option<&'a str> {
    json.part().filter(|&opening| opening == "{")?;
    let members = std::iter::from_fn(|| Some((json.value()?, json.value()?)));
    members.filter(|(key, _)| spells(key, name)).last().map(|(_, value)| value)
}

fn spells(token: &str, word: &str) -> bool {
    unquote(token).is_some_and(|text| *text == *word.as_bytes())
}
