//! The request and the answer that every call travels in.
//!
//! Both borrow from the body that they were read from. A payload is scanned once to find its end
//! and copied once when it is written, so its key order and digits are the sender's.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::duration::MAX_DURATION;
use crate::error::{CallError, Malformed, code, excerpt};
use crate::names::{NO_SCOPE, PROTOCOL_VERSION};
use crate::shape::Shape::{self, Amount, Bool, List, Map, Text};
use crate::shape::object;

const ERROR: Shape = object! { "code": Text, "message": Text, "retryable?": Bool };
pub(crate) const COST: Shape = List(&object! { "microdollars": Amount, "label": Text });
const CREDENTIAL_UPDATE: Shape = object! { "name": Text, "fields": Map(&Text) };

/// Room for an envelope's own keys and punctuation.
const ENVELOPE_OVERHEAD: usize = 128;

/// `{}`: the params of a method that takes none.
pub fn empty_params() -> &'static RawValue {
    static EMPTY: LazyLock<Box<RawValue>> =
        LazyLock::new(|| RawValue::from_string("{}".into()).unwrap_or_default());
    &EMPTY
}

/// A call to a module.
#[derive(Clone)]
pub struct Request<'a> {
    /// The version that the caller speaks. A value that is not a string is kept as text that fails
    /// [`check_version`](Self::check_version).
    pub protocol_version: Option<Cow<'a, str>>,
    /// The method to run.
    pub method: Cow<'a, str>,
    /// An opaque name that a module may scope a cache by.
    pub cache_scope_id: Option<Cow<'a, str>>,
    /// The method's input; `{}` if the caller gave none.
    pub params: &'a RawValue,
    /// The install's values for the settings that the manifest declares.
    pub settings: Option<&'a RawValue>,
    /// Who the call acts as at the provider: `{name, fields}`.
    pub credential: Option<&'a RawValue>,
    /// The limits door and this call's ticket for it: `{url, ticket}`.
    pub host_limits: Option<&'a RawValue>,
}

impl<'a> Request<'a> {
    /// A request of the current version, outside any run.
    pub fn new(method: &'a str, params: &'a RawValue) -> Self {
        Self {
            protocol_version: Some(PROTOCOL_VERSION.into()),
            method: method.into(),
            cache_scope_id: Some(NO_SCOPE.into()),
            params,
            settings: None,
            credential: None,
            host_limits: None,
        }
    }

    /// Reads a request. Only `method` is required, `null` counts as absent, and unknown keys are
    /// dropped.
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
        struct Keys<'a> {
            protocol_version: Option<&'a RawValue>,
            method: Option<&'a RawValue>,
            cache_scope_id: Option<&'a RawValue>,
            params: Option<&'a RawValue>,
            settings: Option<&'a RawValue>,
            credential: Option<&'a RawValue>,
            host_limits: Option<&'a RawValue>,
        }

        let keys: Keys = read_object(body)?;
        let version = |raw: &'a RawValue| {
            text("protocolVersion", raw)
                .unwrap_or_else(|_| format!("{} (not a string)", excerpt(raw.get())).into())
        };
        Ok(Self {
            protocol_version: keys.protocol_version.map(version),
            method: text("method", keys.method.ok_or_else(|| Text.missing("method"))?)?,
            cache_scope_id: keys.cache_scope_id.map(|raw| text("cacheScopeId", raw)).transpose()?,
            params: keys.params.unwrap_or_else(|| empty_params()),
            settings: keys.settings,
            credential: keys.credential,
            host_limits: keys.host_limits,
        })
    }

    /// Refuses any version but `"2"`. A request that names none passes.
    pub fn check_version(&self) -> Result<(), CallError> {
        let given = match self.protocol_version.as_deref() {
            None | Some(PROTOCOL_VERSION) => return Ok(()),
            Some(given) => excerpt(given),
        };
        let problem = format!("is not supported; versions read: \"{PROTOCOL_VERSION}\"");
        let message = format!("adapter protocol version {given} {problem}");
        Err(CallError::new(code::PROTOCOL_VERSION, message))
    }

    /// The request's body.
    pub fn to_vec(&self) -> Vec<u8> {
        let texts = [
            ("protocolVersion", self.protocol_version.as_deref()),
            ("method", Some(&*self.method)),
            ("cacheScopeId", self.cache_scope_id.as_deref()),
        ];
        let payloads = [
            ("params", Some(self.params.get())),
            ("settings", self.settings.map(RawValue::get)),
            ("credential", self.credential.map(RawValue::get)),
            ("hostLimits", self.host_limits.map(RawValue::get)),
        ];
        write_object(&texts, &payloads)
    }
}

/// Leaves out the payloads, which hold secrets.
impl std::fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").field("method", &self.method).finish_non_exhaustive()
    }
}

/// A module's answer to a call.
#[derive(Clone, Copy)]
pub struct Answer<'a> {
    /// The result (`null` if the module gave none), or the error object as it came, which has a
    /// string `code` and `message`.
    pub outcome: Result<&'a RawValue, &'a RawValue>,
    /// What the call spent: `[{microdollars, label}]`.
    pub cost: Option<&'a RawValue>,
    /// How many seconds the provider asked callers to wait. [`parse`](Self::parse) caps it at 3650
    /// days, so it always converts to a `Duration` that can be added to an `Instant`.
    pub retry_after: Option<f64>,
    /// The credential's changed fields: `{name, fields}`.
    pub credential_update: Option<&'a RawValue>,
}

impl<'a> Answer<'a> {
    /// An answer with nothing beside its outcome.
    pub fn new(outcome: Result<&'a RawValue, &'a RawValue>) -> Self {
        Self { outcome, cost: None, retry_after: None, credential_update: None }
    }

    /// Reads an answer and checks all but its result, whose shape depends on the method.
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
        struct Keys<'a> {
            ok: Option<&'a RawValue>,
            result: Option<&'a RawValue>,
            error: Option<&'a RawValue>,
            cost: Option<&'a RawValue>,
            retry_after: Option<&'a RawValue>,
            credential_update: Option<&'a RawValue>,
        }

        let keys: Keys = read_object(body)?;
        let checked = |name, shape: &Shape, value: Option<&'a RawValue>| {
            value.map(|raw| shape.check_key(name, raw).map(|()| raw)).transpose()
        };
        let ok = checked("ok", &Bool, keys.ok)?.ok_or_else(|| Bool.missing("ok"))?;
        let outcome = match ok.get() {
            "true" => Ok(keys.result.unwrap_or(RawValue::NULL)),
            _ => Err(checked("error", &ERROR, keys.error)?.ok_or_else(|| ERROR.missing("error"))?),
        };
        let seconds = checked("retryAfter", &Amount, keys.retry_after)?
            .and_then(|raw| raw.get().parse::<f64>().ok());
        let retry_after = seconds.map(|seconds| seconds.min(MAX_DURATION.as_secs_f64()));
        let cost = checked("cost", &COST, keys.cost)?;
        let update = checked("credentialUpdate", &CREDENTIAL_UPDATE, keys.credential_update)?;
        Ok(Self { outcome, cost, retry_after, credential_update: update })
    }

    /// The answer's body.
    pub fn to_vec(&self) -> Vec<u8> {
        let finite = self.retry_after.filter(|seconds| seconds.is_finite());
        let retry_after = finite.map(|seconds| seconds.to_string());
        let payloads = [
            ("ok", Some(if self.outcome.is_ok() { "true" } else { "false" })),
            ("result", self.outcome.ok().map(RawValue::get)),
            ("error", self.outcome.err().map(RawValue::get)),
            ("cost", self.cost.map(RawValue::get)),
            ("retryAfter", retry_after.as_deref()),
            ("credentialUpdate", self.credential_update.map(RawValue::get)),
        ];
        write_object(&[], &payloads)
    }
}

/// Leaves out the payloads, which hold secrets.
impl std::fmt::Debug for Answer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Answer").field("ok", &self.outcome.is_ok()).finish_non_exhaustive()
    }
}

pub(crate) fn read_object<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Malformed> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // serde would fill a struct from an array too.
    let problem = match body.trim_ascii_start().first() {
        Some(b'{') => match simdutf8::basic::from_utf8(body).map(serde_json::from_str) {
            Ok(Ok(keys)) => return Ok(keys),
            Ok(Err(cause)) => format!("not valid JSON: {cause}"),
            Err(_) => "not valid JSON: it is not UTF-8".into(),
        },
        Some(b'<') => "expected a JSON object, got HTML or XML".into(),
        Some(_) => "expected a JSON object".into(),
        None => "expected a JSON object, got nothing".into(),
    };
    Err(Malformed::new("body", problem))
}

/// Borrows the string unless it has escapes.
pub(crate) fn text<'a>(name: &str, raw: &'a RawValue) -> Result<Cow<'a, str>, Malformed> {
    let inner = raw.get().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    if let Some(plain) = inner.filter(|inner| !inner.contains('\\')) {
        return Ok(plain.into());
    }
    Text.check_key(name, raw)?;
    String::deserialize(raw).map(Cow::Owned).map_err(|_| Malformed::new(name, "not valid Unicode"))
}

/// Writes the keys that have a value: `texts` as JSON strings, then `payloads`, which are JSON
/// already.
fn write_object(texts: &[(&str, Option<&str>)], payloads: &[(&str, Option<&str>)]) -> Vec<u8> {
    let size: usize =
        texts.iter().chain(payloads).filter_map(|(_, value)| value.map(str::len)).sum();
    let mut body = Vec::with_capacity(ENVELOPE_OVERHEAD + size);
    for (index, &(name, value)) in texts.iter().chain(payloads).enumerate() {
        let Some(value) = value else { continue };
        body.extend_from_slice(if body.is_empty() { b"{\"" } else { b",\"" });
        body.extend_from_slice(name.as_bytes());
        body.extend_from_slice(b"\":");
        if index < texts.len() {
            // Neither a string nor a `Vec` can make this fail.
            let _ = serde_json::to_writer(&mut body, value);
        } else {
            body.extend_from_slice(value.as_bytes());
        }
    }
    body.push(b'}');
    body
}
