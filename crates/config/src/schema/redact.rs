//! Takes the `sensitive` values out of an input or an output, which need not be valid.

use lf_base::json;
use lf_base::json::Object;
use lf_protocol::Tokens;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::model::{Fields, MAX_DEPTH, Output, REDACTED, Scope, Type};

pub struct Redacted {
    pub value: Box<RawValue>,
    /// Each string and number that was taken out.
    pub hidden: Vec<String>,
}

struct Walker<'a> {
    scope: Scope<'a>,
    hidden: Vec<String>,
}

impl Scope<'_> {
    pub fn redact(self, fields: &Fields, value: &RawValue) -> Redacted {
        let mut walk = Walker { scope: self, hidden: Vec::new() };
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

/// Each method returns the redacted value, or `None` if the value is unchanged.
impl Walker<'_> {
    fn object(&mut self, fields: &Fields, value: &RawValue, depth: usize) -> Option<Box<RawValue>> {
        let Ok(mut object) = Object::deserialize(value) else { return self.hide_container(value) };
        for (name, field) in fields {
            let redacted = object.get(name).and_then(|value| match field.sensitive {
                true => self.hide(value),
                false => self.typed(&field.of, value, depth + 1),
            });
            redacted.into_iter().for_each(|redacted| object.set(name, redacted));
        }
        Some(json::raw(&object))
    }

    fn typed(&mut self, of: &Type, value: &RawValue, depth: usize) -> Option<Box<RawValue>> {
        if depth > MAX_DEPTH {
            return self.hide(value);
        }
        let mut part = |of, value: &RawValue| {
            self.typed(of, value, depth + 1).unwrap_or_else(|| value.to_owned())
        };
        match of {
            Type::List(of) => {
                let Ok(items) = Vec::<&RawValue>::deserialize(value) else {
                    return self.hide_container(value);
                };
                Some(json::raw(&Vec::from_iter(items.into_iter().map(|item| part(of, item)))))
            }
            Type::Map(of) => {
                let Ok(entries) = Object::deserialize(value) else {
                    return self.hide_container(value);
                };
                let parts: Vec<_> =
                    entries.iter().map(|(key, item)| (key, part(of, item))).collect();
                Some(json::object(parts.iter().map(|(key, item)| (*key, &**item))))
            }
            Type::Named(name) => self.object(self.scope.members(name).fields()?, value, depth),
            _ => None,
        }
    }

    /// Hides the whole of a list or object of the wrong type, since any part could be sensitive.
    fn hide_container(&mut self, value: &RawValue) -> Option<Box<RawValue>> {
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
