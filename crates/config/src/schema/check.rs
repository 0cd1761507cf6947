//! Checks a value against its declaration. No message quotes the value, which may be sensitive.

use std::cmp::Ordering;
use std::fmt::Display;

use lf_base::json;
use lf_base::json::Object;
use lf_base::suggest::hint;
use lf_protocol::slots::same_json;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use serde_json::value::RawValue;

use super::model::{Field, Fields, MAX_DEPTH, Members, Output, REDACTED, Scope, Type};

const MAX_ISSUES: usize = 50;

/// One thing wrong with a value.
#[derive(Clone, Debug, PartialEq, Serialize, thiserror::Error)]
#[error("{path}: {message}")]
pub struct Issue {
    pub path: String,
    pub message: String,
}

/// How much of an output is checked against its declaration.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    /// Only timestamps and durations are checked.
    Decodable,
    Valid,
}

struct Walker<'a> {
    scope: Scope<'a>,
    /// `None` for an input.
    strictness: Option<Strictness>,
    /// Whether sensitive values have been taken out.
    is_redacted: bool,
    path: Vec<String>,
    issues: Vec<Issue>,
}

/// A value with its defaults filled in, or `None` if the value is unchanged.
type Completed = Option<Box<RawValue>>;
type Checked<T> = Result<T, Vec<Issue>>;

impl<'a> Scope<'a> {
    /// Checks a closed map of arguments, and fills in its defaults. `root` starts each issue's
    /// path.
    pub fn input(self, root: &str, fields: &Fields, value: &RawValue) -> Checked<Box<RawValue>> {
        let mut walk = self.walk(root, None);
        let completed = walk.object(Members::Closed(fields), value);
        walk.finish().map(|()| completed.unwrap_or_else(|| value.to_owned()))
    }

    /// Checks one value as an input of `field`.
    pub fn value(self, root: &str, field: &Field, value: &RawValue) -> Checked<()> {
        let mut walk = self.walk(root, None);
        walk.field(field, value);
        walk.finish()
    }

    pub fn output(
        self,
        root: &str,
        output: &Output,
        strictness: Strictness,
        value: &RawValue,
    ) -> Checked<()> {
        self.walk(root, Some(strictness)).whole(output, value)
    }

    /// As [`output`](Self::output), for a value from [`redact_output`](Self::redact_output).
    pub fn redacted_output(
        self,
        root: &str,
        output: &Output,
        strictness: Strictness,
        value: &RawValue,
    ) -> Checked<()> {
        Walker { is_redacted: true, ..self.walk(root, Some(strictness)) }.whole(output, value)
    }

    fn walk(self, root: &str, strictness: Option<Strictness>) -> Walker<'a> {
        let path = vec![root.into()];
        Walker { scope: self, strictness, is_redacted: false, path, issues: Vec::new() }
    }
}

impl Walker<'_> {
    fn whole(mut self, output: &Output, value: &RawValue) -> Checked<()> {
        self.object(self.scope.members_of(output), value);
        self.finish()
    }

    fn finish(self) -> Checked<()> {
        if self.issues.is_empty() { Ok(()) } else { Err(self.issues) }
    }

    fn field(&mut self, field: &Field, value: &RawValue) -> Completed {
        if self.is_redacted && field.sensitive && value.get() == REDACTED {
            return None;
        }
        let before = self.issues.len();
        let completed = self.typed(&field.of, value);
        if self.issues.len() == before && self.strictness != Some(Strictness::Decodable) {
            self.constrain(field, value);
        }
        completed
    }

    fn typed(&mut self, of: &Type, value: &RawValue) -> Completed {
        let text = || String::deserialize(value).ok();
        let number = || value.get().parse::<f64>().ok().filter(|number| number.is_finite());
        let fits = match of {
            Type::Json => true,
            Type::String => text().is_some(),
            Type::Int => number().is_some_and(|number| number.fract() == 0.0),
            Type::Number => number().is_some(),
            Type::Bool => matches!(value.get(), "true" | "false"),
            Type::Timestamp => text().is_some_and(|text| is_timestamp(&text)),
            Type::Duration => text().is_some_and(|text| is_duration(&text)),
            Type::List(item) => return self.list(item, value),
            Type::Map(item) => return self.map(item, value),
            Type::Named(name) => return self.object(self.scope.members(name), value),
        };
        match of {
            _ if fits => {}
            Type::Timestamp | Type::Duration if value.get() != "null" => {
                let example = if *of == Type::Duration { "90s" } else { "2026-01-31T09:00:00Z" };
                self.refuse(format_args!("expected a {of} such as {example:?}"));
            }
            _ => self.mismatch(of, value),
        }
        None
    }

    fn list(&mut self, of: &Type, value: &RawValue) -> Completed {
        let Ok(items) = Vec::<&RawValue>::deserialize(value) else {
            self.mismatch("list", value);
            return None;
        };
        let mut check = |at, item| self.within(format!("[{at}]"), |walker| walker.typed(of, item));
        let completed: Vec<_> =
            items.iter().enumerate().map(|(at, item)| check(at, item)).collect();
        let merged = completed.iter().zip(&items).map(|(new, old)| new.as_deref().unwrap_or(old));
        completed.iter().any(Option::is_some).then(|| json::raw(&Vec::from_iter(merged)))
    }

    fn map(&mut self, of: &Type, value: &RawValue) -> Completed {
        let given = self.read_object(value)?;
        let mut completed = given.clone();
        for (key, item) in given.iter() {
            let new = self.within(step(key), |walker| walker.typed(of, item));
            new.into_iter().for_each(|new| completed.set(key, new));
        }
        self.rewritten(&completed)
    }

    fn object(&mut self, members: Members<'_>, value: &RawValue) -> Completed {
        let mut object = self.read_object(value)?;
        let fields = members.fields()?;
        for (name, field) in fields {
            let default = field.default.as_ref().filter(|_| self.strictness.is_none());
            if let (None, Some(default)) = (object.get(name), default) {
                object.set(name, json::raw(default));
            }
            let completed = self.within(step(name), |walker| match object.get(name) {
                Some(value) => walker.field(field, value),
                None if !field.required => None,
                None => {
                    walker.refuse_if_strict("is missing, and is required");
                    None
                }
            });
            completed.into_iter().for_each(|new| object.set(name, new));
        }
        let refusal = match members {
            Members::Closed(_) => "is not declared",
            Members::Refined(_) if self.strictness.is_none() => {
                "missing-field: the connection's overlay does not declare it"
            }
            _ => return self.rewritten(&object),
        };
        let names: Vec<_> = fields.keys().map(String::as_str).collect();
        for (key, _) in object.iter().filter(|(key, _)| !fields.contains_key(*key)) {
            self.within(step(key), |walker| {
                walker.refuse_if_strict(format_args!("{refusal}; {}", hint(key, &names)));
                None
            });
        }
        self.rewritten(&object)
    }

    /// An input's objects are always rewritten, so that of two duplicate keys only the checked one
    /// is sent.
    fn rewritten(&self, object: &Object) -> Completed {
        self.strictness.is_none().then(|| json::raw(object))
    }

    fn read_object(&mut self, value: &RawValue) -> Option<Object> {
        Object::deserialize(value).inspect_err(|_| self.mismatch("object", value)).ok()
    }

    fn constrain(&mut self, field: &Field, value: &RawValue) {
        if let Some(allowed) = &field.one_of
            && !allowed.iter().any(|member| same_json(&json::raw(member), value))
        {
            let allowed = json::excerpt(&json::raw(allowed));
            self.refuse_if_strict(format_args!("expected one of {allowed}"));
        }
        let text = String::deserialize(value).ok();
        if let Some((pattern, text)) = field.pattern.as_ref().zip(text.as_ref())
            && !pattern.is_found_in(text)
        {
            self.refuse_if_strict(format_args!("does not match `{}`", pattern.source()));
        }
        let bounds =
            [(&field.min, Ordering::Less, "least"), (&field.max, Ordering::Greater, "most")];
        for (bound, beyond, word) in bounds {
            let Some(bound) = bound else { continue };
            let length = match &field.of {
                Type::List(_) => Vec::<&RawValue>::deserialize(value).ok().map(|items| items.len()),
                Type::Map(_) => Object::deserialize(value).ok().map(|map| map.iter().count()),
                _ => text.as_ref().map(|text| text.chars().count()),
            };
            let measure = length.map(Number::from).or_else(|| value.get().parse().ok());
            if measure.and_then(|measure| compare(&measure, bound)) == Some(beyond) {
                let what = if length.is_some() { "a length of " } else { "" };
                self.refuse_if_strict(format_args!("expected {what}at {word} {bound}"));
            }
        }
    }

    fn within(&mut self, step: String, check: impl FnOnce(&mut Self) -> Completed) -> Completed {
        if self.issues.len() >= MAX_ISSUES {
            return None;
        }
        if self.path.len() > MAX_DEPTH {
            self.refuse(format_args!("is nested more than {MAX_DEPTH} levels deep"));
            return None;
        }
        self.path.push(step);
        let completed = check(self);
        self.path.pop();
        completed
    }

    fn mismatch(&mut self, expected: impl Display, value: &RawValue) {
        let got = match value.get().bytes().next() {
            Some(b'"') => "a string",
            Some(b'{') => "an object",
            Some(b'[') => "a list",
            Some(b't' | b'f') => "a bool",
            Some(b'n') => "null",
            _ => "a number",
        };
        self.refuse_if_strict(format_args!("expected {expected}, got {got}"));
    }

    /// Records an issue, unless only timestamps and durations are being checked.
    fn refuse_if_strict(&mut self, message: impl Display) {
        if self.strictness != Some(Strictness::Decodable) {
            self.refuse(message);
        }
    }

    fn refuse(&mut self, message: impl Display) {
        self.issues.push(Issue { path: self.path.concat(), message: message.to_string() });
    }
}

impl Issue {
    /// Joins several issues on one line.
    pub fn list(issues: &[Self]) -> String {
        Vec::from_iter(issues.iter().map(Self::to_string)).join("; also ")
    }
}

/// Compares whole numbers exactly, since floats may not tell them apart.
pub fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    match a.as_i128().zip(b.as_i128()) {
        Some((a, b)) => Some(a.cmp(&b)),
        None => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}

fn step(key: &str) -> String {
    format!(".{}", key[..key.floor_char_boundary(80)].escape_debug())
}

/// RFC 3339 is narrower than what jiff reads: it needs dashes and seconds, and has no zone name.
fn is_timestamp(text: &str) -> bool {
    let has = |at: usize, byte: u8| text.as_bytes().get(at) == Some(&byte);
    has(4, b'-') && has(16, b':') && !text.ends_with(']') && text.parse::<jiff::Timestamp>().is_ok()
}

/// `90s`, `1h30m`, or ISO 8601's `PT90S`.
fn is_duration(text: &str) -> bool {
    lf_protocol::parse_duration(text).is_ok() || text.parse::<jiff::Span>().is_ok()
}
