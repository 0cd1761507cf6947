//! The declarations of actions and triggers.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use lf_api::actions::ErrorClass;
use lf_api::catalog::{Effects, Idempotency, TriggerKind};
use lf_base::Backoff;
use lf_protocol::parse_duration;
use lf_yaml::{Table, Value, quoted};
use serde::Deserialize;

use super::fields::FieldReader;
use super::syntax::{boolean, declarations, distinct, field_name, scopes};
use crate::scalars::number;
use crate::schema::{Fields, Output, Schemas, Scope, Type};

const RESERVED_CODES: [&str; 2] = ["timeout", "invalid_output"];
const RESERVED_PREFIXES: [&str; 2] = ["deployment.", "lf."];
const MAX_ATTEMPTS: u64 = 1000;
const NO_RETRY: Retry =
    Retry { attempts: 1, backoff: Backoff::new(Duration::ZERO, Duration::ZERO) };

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub scopes: BTreeSet<String>,
    pub input: Fields,
    pub output: Option<Output>,
    /// Keyed as written: `quota.daily`, `429`, `quota.*` or `5xx`.
    pub errors: IndexMap<String, DeclaredError>,
    pub retry: Retry,
    pub idempotency: Idempotency,
    /// The input field that takes the idempotency key. Only a keyed action has one.
    pub idempotency_input: Option<String>,
    pub effects: Effects,
    /// `dry_run: delegate`
    pub delegates_dry_run: bool,
    pub deterministic: bool,
    pub validated_output: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredError {
    pub class: ErrorClass,
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    /// Includes the first attempt, so it is at least 1.
    pub attempts: u32,
    pub backoff: Backoff,
}

impl Action {
    /// The declaration for `code`: an exact match, else the longest prefix, else its status class.
    pub fn error(&self, code: &str) -> Option<&DeclaredError> {
        let covers =
            |key: &str| key.strip_suffix('*').is_some_and(|prefix| code.starts_with(prefix));
        let prefixed = || {
            let covering = self.errors.iter().filter(|(key, _)| covers(key));
            covering.max_by_key(|(key, _)| key.len()).map(|(_, error)| error)
        };
        let status = code.parse::<http::StatusCode>().ok();
        let classed = || self.errors.get(&format!("{}xx", status?.as_u16() / 100));
        self.errors.get(code).or_else(prefixed).or_else(classed)
    }

    pub(super) fn read<'a>(
        table: &mut Table<'a>,
        fields: &FieldReader<'a>,
        has_auth: bool,
    ) -> Option<Self> {
        let scopes = scopes(table, has_auth);
        let input = fields.fields(table.take("input"));
        let output = table.read("output", |value| fields.output(value));
        let errors = declarations(table.take("errors"), error_key, DeclaredError::read);
        let retry = table.nested("retry", Retry::read).unwrap_or(NO_RETRY);
        let effects = table.require_with("effects", "`read` or `write`", Value::word);
        let is_read = effects == Some(Effects::Read);
        let idempotency = idempotency(table, is_read);
        let idempotency_input = key_input(table, idempotency, &input);
        let delegates_dry_run = table.parse("dry_run", |text| match text {
            _ if is_read => Err("does not apply to an action with `effects: read`; remove it"),
            "delegate" => Ok(()),
            _ => Err("must be `delegate`, or be left out"),
        });
        let deterministic = table.require_with("deterministic", "`true` or `false`", boolean);
        let validated_output = table.require_with("validated_output", "`true` or `false`", boolean);
        let _advisory = (table.take("rate_limit"), table.take("sample"));
        Some(Self {
            scopes,
            input,
            output,
            errors,
            retry,
            idempotency: idempotency?,
            idempotency_input,
            effects: effects?,
            delegates_dry_run: delegates_dry_run.is_some(),
            deterministic: deterministic?,
            validated_output: validated_output?,
        })
    }
}

fn idempotency(table: &mut Table<'_>, is_read: bool) -> Option<Idempotency> {
    let value = table.require("idempotency", "`inherent`, `keyed` or `none`")?;
    let idempotency = value.word()?;
    if is_read && idempotency != Idempotency::Inherent {
        value.refuse("must be `inherent` for an action with `effects: read`");
    }
    Some(idempotency)
}

fn key_input(table: &mut Table<'_>, kind: Option<Idempotency>, input: &Fields) -> Option<String> {
    const KEY: &str = "idempotency_input";
    if kind != Some(Idempotency::Keyed) {
        let value = table.take(KEY).filter(|_| kind.is_some())?;
        return value.check(Err("goes only with `idempotency: keyed`; remove it"));
    }
    let value = table.require(KEY, "the name of the input that takes the key")?;
    value.parse(|name| match input.get(name) {
        Some(field) if field.required && field.of == Type::String => Ok(name.to_owned()),
        _ => Err(format!("{} must be a required `string` field of `input`", quoted(name))),
    })
}

/// An exact code, a prefix such as `quota.*`, or a class such as `5xx`.
fn error_key(key: &str) -> Result<String> {
    let has_reserved_prefix = RESERVED_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
    if has_reserved_prefix || RESERVED_CODES.contains(&key) {
        bail!("{} is reserved for the host's own failures; use another code", quoted(key));
    }
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let is_segment = |segment: &str| !segment.is_empty() && segment.chars().all(is_allowed);
    let is_code = key.strip_suffix(".*").unwrap_or(key).split('.').all(is_segment);
    let forms = "`quota.daily`, `429`, `quota.*` or `5xx`";
    ensure!(is_code, "{} is no error key; write it as {forms}", quoted(key));
    Ok(key.into())
}

impl DeclaredError {
    fn read(table: &mut Table<'_>) -> Option<Self> {
        let class = table.require_with("class", "`retryable`, `fatal` or `unknown`", Value::word);
        let message = table.read("message", Value::text).map(Into::into);
        Some(Self { class: class?, message })
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum BackoffKind {
    None,
    Fixed,
    Exponential,
}

impl Retry {
    fn read(table: &mut Table<'_>) -> Option<Self> {
        let attempts = table.require("attempts", "how many there may be in all");
        let attempts = attempts.and_then(|value| value.parse(|text| number(text, 1, MAX_ATTEMPTS)));
        let kind = table.require_with("backoff", "`none`, `fixed` or `exponential`", Value::word);
        let mut pause = |key, is_needed: Option<bool>| match is_needed {
            Some(true) => table.require(key, "a duration such as `1s`")?.parse(parse_duration),
            _ => (table.take(key).filter(|_| is_needed.is_some())?)
                .check(Err("does not go with this `backoff`; remove it")),
        };
        let initial = pause("initial", kind.map(|kind| kind != BackoffKind::None));
        let max = pause("max", kind.map(|kind| kind == BackoffKind::Exponential));
        if initial.zip(max).is_some_and(|(initial, max)| max < initial) {
            table.refuse("`max` is less than `initial`");
        }
        let backoff = match kind? {
            BackoffKind::None => NO_RETRY.backoff,
            BackoffKind::Fixed => Backoff::new(initial?, initial?),
            BackoffKind::Exponential => Backoff::new(initial?, max?),
        };
        Some(Self { attempts: attempts? as u32, backoff })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trigger {
    pub kind: TriggerKind,
    pub scopes: BTreeSet<String>,
    pub binds: String,
    pub input: Fields,
    pub output: Option<Output>,
    pub correlate_on: Vec<String>,
    /// Set for every kind but `schedule`.
    pub delivery_id: Option<String>,
}

impl Trigger {
    pub(super) fn read<'a>(
        table: &mut Table<'a>,
        reader: &FieldReader<'a>,
        has_auth: bool,
        schemas: &Schemas,
    ) -> Option<Self> {
        let kind = table.require_with("kind", "`schedule`, `external` or `poll`", Value::word);
        let scopes = scopes(table, has_auth);
        let binds =
            table.require_with("binds", "a name for its payload", |value| value.parse(field_name));
        let input = reader.fields(table.take("input"));
        let output = table.read("output", |value| reader.output(value));

        let scope = Scope { schemas, refinements: None };
        let field = |name: &str| scope.fields_of(output.as_ref()?)?.get(name);
        let required = |name: &str, what: &str, fits: fn(&Type) -> bool| match field(name) {
            Some(field) if field.required && fits(&field.of) => Ok(name.to_owned()),
            _ => Err(format!("{} must be a required {what} field of `output`", quoted(name))),
        };
        let correlate_on = table.take("correlate_on").map(|value| {
            if value.items().is_empty() {
                value.refuse("is empty; name a field, or leave it out");
            }
            let is_scalar =
                |of: &Type| of.is_text() || matches!(of, Type::Int | Type::Number | Type::Bool);
            let check =
                |(name, item): (_, Value<'_>)| item.check(required(name, "scalar", is_scalar));
            distinct(&value).into_iter().filter_map(check).collect()
        });
        let delivery_id = if matches!(kind, Some(TriggerKind::External | TriggerKind::Poll)) {
            let what = "the field of `output` that tells one event from another";
            let parse = |name| required(name, "`string`", |of| *of == Type::String);
            table.require("delivery_id", what).and_then(|value| value.parse(parse))
        } else {
            let value = table.take("delivery_id").filter(|_| kind.is_some());
            value.and_then(|value| {
                value.check(Err("does not apply to a `schedule` trigger; remove it"))
            })
        };
        let _advisory = table.take("sample");
        let (kind, binds, correlate_on) = (kind?, binds?, correlate_on.unwrap_or_default());
        Some(Self { kind, scopes, binds, input, output, correlate_on, delivery_id })
    }
}
