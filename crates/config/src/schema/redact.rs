//! Takes the `sensitive` values out of an input or an output, which need not be valid.

use lf_base::json;
use lf_base::json::Object;
use lf_protocol::Tokens;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::check::MAX_DEPTH;
use super::{Fields, Output, Scope, Type};

/// The JSON that stands in a sensitive value's place.
pub const REDACTED: &str = "\"[secret]\"";

pub struct Redacted {
    pub value: Box<RawValue>,
    /// Each string and number that was taken out.
    pub hidden: Vec<String>,
}

struct Walk<'a> {
    scope: Scope<'a>,
    hidden: Vec<String>,
}

impl Scope<'_> {
    pub fn redact(self, fields: &Fields, value: &RawValue) -> Redacted {
        let mut walk = Walk { scope: self, hidden: Vec::new() };
        let redacted = walk.object(fields, value, 0);
        Redacted { value: redacted.unwrap_or_else(|| value.to_owned()), hidden: walk.hidden }
    }

    pub fn redact_output(self, output: &Output, value: &RawValue) -> Redacted {
        match self.fields_of(output) {
            Some(fields) => self.redact(fields, value),
            None => Redacted { value: value.to_owned(), hidden: Vec::new() },
        }
    }
}

/// Each gives `None` for a value that has no parts to look into.
impl Walk<'_> {
    fn object(&mut self, fields: &Fields, value: &RawValue, depth: usize) -> Option<Box<RawValue>> {
        let Ok(mut object) = Object::deserialize(value) else { return self.misshapen(value) };
        for (name, field) in fields {
            let redacted = object.get(name).and_then(|value| match field.sensitive {
                true => self.hide(value),
                false => self.typed(&field.of, value, depth + 1),
            });
            redacted.into_iter().for_each(|it| object.set(name, it));
        }
        Some(json::raw(&object))
    }

    fn typed(&mut self, of: &Type, value: &RawValue, depth: usize) -> Option<Box<RawValue>> {
        if depth > MAX_DEPTH {
            return self.hide(value);
        }
        let mut part =
            |of, it: &RawValue| self.typed(of, it, depth + 1).unwrap_or_else(|| it.to_owned());
        match of {
            Type::List(of) => {
                let Ok(items) = Vec::<&RawValue>::deserialize(value) else {
                    return self.misshapen(value);
                };
                Some(json::raw(&Vec::from_iter(items.into_iter().map(|it| part(of, it)))))
            }
            Type::Map(of) => {
                let Ok(entries) = Object::deserialize(value) else { return self.misshapen(value) };
                let parts: Vec<_> = entries.iter().map(|(key, it)| (key, part(of, it))).collect();
                Some(json::object(parts.iter().map(|(key, it)| (*key, &**it))))
            }
            Type::Named(name) => self.object(self.scope.members(name).fields()?, value, depth),
            _ => None,
        }
    }

    /// In the wrong kind of container, there is no telling which part is sensitive.
    fn misshapen(&mut self, value: &RawValue) -> Option<Box<RawValue>> {
        value.get().starts_with(['{', '[']).then(|| self.hide(value)).flatten()
    }

    fn hide(&mut self, value: &RawValue) -> Option<Box<RawValue>> {
        let mut tokens = Tokens::new(value).peekable();
        while let Some(token) = tokens.next() {
            let number = token.parse::<f64>().ok().map(|_| token.to_owned());
            let scalar = serde_json::from_str(token).ok().or(number);
            self.hidden.extend(scalar.filter(|_| tokens.peek() != Some(&":")));
        }
        RawValue::from_string(REDACTED.into()).ok()
    }
}
