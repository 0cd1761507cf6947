//! An action's declaration.

use std::time::Duration;

use lf_api::catalog::{Effects, Idempotency};
use lf_base::Backoff;
use lf_protocol::parse_duration;
use serde::Deserialize;

use super::*;
use crate::schema::{Fields, Type};
use crate::supervision::number;

const RESERVED_CODES: [&str; 2] = ["timeout", "invalid_output"];
const RESERVED_PREFIXES: [&str; 2] = ["deployment.", "lf."];
const MAX_ATTEMPTS: u64 = 1000;

impl Action {
    pub(super) fn read<'a>(value: &Value<'a>, context: &Context<'a>) -> Option<Self> {
        let mut table = value.table()?;
        let scopes = context.scopes(&mut table);
        let input = context.fields.fields(table.take("input"));
        let output = table.take("output").and_then(|it| context.fields.output(&it));
        let errors = declarations(table.take("errors"), error_key, DeclaredError::read);
        let retry = table.take("retry").and_then(|it| Retry::read(&it)).unwrap_or_default();
        let effects = table.require("effects", "`read` or `write`").and_then(|it| it.word());
        let is_read = effects == Some(Effects::Read);
        let idempotency =
            table.require("idempotency", "`inherent`, `keyed` or `none`").and_then(|it| {
                let idempotency = it.word()?;
                if is_read && idempotency != Idempotency::Inherent {
                    it.refuse("must be `inherent` for an action with `effects: read`");
                }
                Some(idempotency)
            });
        let idempotency_input = key_input(&mut table, idempotency, &input);
        let delegates_dry_run = table.take("dry_run").and_then(|it| {
            it.parse(|text| match text {
                _ if is_read => Err("does not apply to an action with `effects: read`; remove it"),
                "delegate" => Ok(()),
                _ => Err("must be `delegate`, or be left out"),
            })
        });
        let mut promise = |key| boolean(&table.require(key, "`true` or `false`")?);
        let (deterministic, validated_output) =
            (promise("deterministic"), promise("validated_output"));
        let _advisory = (table.take("rate_limit"), table.take("sample"));
        table.finish();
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

fn key_input(
    table: &mut Table<'_>,
    idempotency: Option<Idempotency>,
    input: &Fields,
) -> Option<String> {
    const KEY: &str = "idempotency_input";
    if idempotency != Some(Idempotency::Keyed) {
        let value = table.take(KEY).filter(|_| idempotency.is_some())?;
        return value.check(Err("goes only with `idempotency: keyed`; remove it"));
    }
    table.require(KEY, "the name of the input that takes the key")?.parse(|name| {
        match input.get(name) {
            Some(field) if field.required && field.of == Type::String => Ok(name.to_owned()),
            _ => Err(format!("{} must be a required `string` field of `input`", quoted(name))),
        }
    })
}

/// An exact code, a prefix such as `quota.*`, or a class such as `5xx`.
fn error_key(key: &str) -> Result<String, String> {
    if RESERVED_CODES.contains(&key) || RESERVED_PREFIXES.iter().any(|it| key.starts_with(it)) {
        return Err(format!(
            "{} is reserved for the host's own failures; use another code",
            quoted(key)
        ));
    }
    let is_segment = |it: &str| {
        !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let is_code = key.strip_suffix(".*").unwrap_or(key).split('.').all(is_segment);
    is_code.then(|| key.into()).ok_or_else(|| {
        format!(
            "{} is no error key; write it as `quota.daily`, `429`, `quota.*` or `5xx`",
            quoted(key)
        )
    })
}

impl DeclaredError {
    fn read(value: &Value<'_>) -> Option<Self> {
        let mut table = value.table()?;
        let class =
            table.require("class", "`retryable`, `fatal` or `unknown`").and_then(|it| it.word());
        let message = table.take("message").and_then(|it| it.text()).map(Into::into);
        table.finish();
        Some(Self { class: class?, message })
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Growth {
    None,
    Fixed,
    Exponential,
}

impl Retry {
    fn read(value: &Value<'_>) -> Option<Self> {
        let mut table = value.table()?;
        let attempts = table.require("attempts", "how many there may be in all");
        let attempts = attempts.and_then(|it| it.parse(|text| number(text, 1, MAX_ATTEMPTS)));
        let growth =
            table.require("backoff", "`none`, `fixed` or `exponential`").and_then(|it| it.word());
        let mut pause = |key, is_needed: Option<bool>| match is_needed {
            Some(true) => table.require(key, "a duration such as `1s`")?.parse(parse_duration),
            _ => (table.take(key).filter(|_| is_needed.is_some())?)
                .check(Err("does not go with this `backoff`; remove it")),
        };
        let initial = pause("initial", growth.map(|it| it != Growth::None));
        let max = pause("max", growth.map(|it| it == Growth::Exponential));
        if initial.zip(max).is_some_and(|(initial, max)| max < initial) {
            table.refuse("`max` is less than `initial`");
        }
        table.finish();
        let backoff = match growth? {
            Growth::None => Backoff::new(Duration::ZERO, Duration::ZERO),
            Growth::Fixed => Backoff::new(initial?, initial?),
            Growth::Exponential => Backoff::new(initial?, max?),
        };
        Some(Self { attempts: attempts? as u32, backoff })
    }
}
