//! The request and the answer that every call travels in.
//!
//! Both borrow from the body that they were read from. One pass validates the body and checks its
//! payload's shape. A payload is never decoded, so its key order and digits are the sender's.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde_json::value::RawValue;

use crate::duration::MAX_DURATION;
use crate::error::{CallError, Malformed, code, excerpt};
use crate::keys::{read_keys, text};
use crate::names::{NO_SCOPE, PROTOCOL_VERSION};
use crate::payload::Payload;
use crate::shape::Shape::{self, Amount, Bool, Map, Text};
use crate::shape::object;
use crate::signature::{COST, Signature, signature};
use crate::spliced::Spliced;

const ERROR: Shape = object! { "code": Text, "message": Text, "retryable?": Bool };
const CREDENTIAL_UPDATE: Shape = object! { "name": Text, "fields": Map(&Text) };

/// `{}`: the params of a method that takes none.
pub fn empty_params() -> &'static RawValue {
    static EMPTY: LazyLock<Box<RawValue>> =
        LazyLock::new(|| RawValue::from_string("{}".into()).unwrap_or_default());
    &EMPTY
}

/// A call to a module. `lf` always sends `protocolVersion`, `method`, `cacheScopeId` and `params`.
#[derive(Clone)]
pub struct Request<'a> {
    /// The version that the caller speaks, which is `"2"`. Answer any other with the error
    /// `protocol_version`.
    ///
    /// A value that is not a string is kept as text that fails
    /// [`check_version`](Self::check_version).
    pub protocol_version: Option<Cow<'a, str>>,
    /// The name of the method to run.
    pub method: Cow<'a, str>,
    /// An opaque name that a module may scope a cache by. It is the call's run, or `<none>` outside
    /// a run.
    pub cache_scope_id: Option<Cow<'a, str>>,
    /// The method's params, or `{}` if the caller gave none.
    pub params: Payload<'a>,
    /// An object with the install's values for the manifest's `settings`, and the connection's
    /// values for its `positionArgs`.
    pub settings: Option<&'a RawValue>,
    /// The account that the call uses at the provider, as `{name, fields}`. `name` is that of one
    /// of the manifest's `credentials`, and `fields` maps names to strings. `manifest` is called
    /// without one.
    pub credential: Option<&'a RawValue>,
    /// If the manifest declares `hostLimits`, the URL of the limits door and this call's bearer
    /// token for it, as `{url, ticket}`.
    pub host_limits: Option<&'a RawValue>,
    /// The version of `lf`, which only a core module is told.
    pub host_release: Option<&'a str>,
    /// If the manifest declares `inbound`, the URL at which the install's webhooks arrive, as
    /// `{url}`.
    pub inbound: Option<&'a RawValue>,
}

impl<'a> Request<'a> {
    /// A request of the current version, outside any run.
    pub fn new(method: &'a str, params: impl Into<Payload<'a>>) -> Self {
        Self {
            protocol_version: Some(PROTOCOL_VERSION.into()),
            method: method.into(),
            cache_scope_id: Some(NO_SCOPE.into()),
            params: params.into(),
            settings: None,
            credential: None,
            host_limits: None,
            host_release: None,
            inbound: None,
        }
    }

    /// Reads a request. Only `method` is required, `null` counts as absent, and unknown keys are
    /// dropped.
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        const KEYS: [&str; 9] = [
            "params",
            "method",
            "protocolVersion",
            "cacheScopeId",
            "settings",
            "credential",
            "hostLimits",
            "hostRelease",
            "inbound",
        ];
        // Params that come before their method are checked later, in a pass of their own.
        let shape = |[_, method, ..]: &[Option<Payload<'_>>; 9]| {
            Some(&signature(&text("method", method.as_ref()?.get()).ok()?)?.params)
        };
        let [params, method, version, scope, settings, credential, host_limits, release, inbound] =
            read_keys(body, KEYS, shape)?;
        let read_version = |version: Payload<'a>| {
            text("protocolVersion", version.get())
                .unwrap_or_else(|_| format!("{} (not a string)", excerpt(version.get())).into())
        };
        Ok(Self {
            protocol_version: version.map(read_version),
            method: text("method", method.ok_or_else(|| Text.missing("method"))?.get())?,
            cache_scope_id: scope.map(|scope| text("cacheScopeId", scope.get())).transpose()?,
            params: params.unwrap_or_else(|| empty_params().into()),
            settings: settings.map(Payload::to_raw),
            credential: credential.map(Payload::to_raw),
            host_limits: host_limits.map(Payload::to_raw),
            host_release: release.and_then(|release| serde_json::from_str(release.get()).ok()),
            inbound: inbound.map(Payload::to_raw),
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

    /// The request's body, without a copy of its params.
    pub fn to_spliced(&self) -> Spliced<'a> {
        let mut body = Spliced::new(self.params.get());
        body.write_text("protocolVersion", self.protocol_version.as_deref());
        body.write_text("method", Some(&self.method));
        body.write_text("cacheScopeId", self.cache_scope_id.as_deref());
        body.write_payload("params");
        body.write_text("hostRelease", self.host_release);
        body.write_json("settings", self.settings.map(RawValue::get));
        body.write_json("credential", self.credential.map(RawValue::get));
        body.write_json("hostLimits", self.host_limits.map(RawValue::get));
        body.write_json("inbound", self.inbound.map(RawValue::get));
        body.finish()
    }

    /// The request's body.
    pub fn to_vec(&self) -> Vec<u8> {
        self.to_spliced().slices().concat()
    }
}

/// Leaves out the payloads, which hold secrets.
impl std::fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").field("method", &self.method).finish_non_exhaustive()
    }
}

/// A module's answer to a call. A success is `{"ok": true, "result": …}`, in which a missing
/// `result` counts as `null`. A failure is `{"ok": false, "error": …}`, with a [`CallError`].
/// Either may have the keys below.
#[derive(Clone, Copy)]
pub struct Answer<'a> {
    /// The result (`null` if the module gave none), or the error object as it came, which has a
    /// string `code` and `message`.
    pub outcome: Result<Payload<'a>, &'a RawValue>,
    /// What the call spent, as `[{microdollars, label}]`. `lf` adds it to the spend of the call's
    /// run.
    pub cost: Option<&'a RawValue>,
    /// For how many seconds `lf` should hold back further calls as the same connection, or to the
    /// install if there is none.
    ///
    /// [`parse`](Self::parse) caps it at 3650 days, so it always converts to a `Duration` that can
    /// be added to an `Instant`.
    pub retry_after: Option<f64>,
    /// The changed fields of the request's credential, as `{name, fields}`. `lf` stores them before
    /// it answers the caller.
    pub credential_update: Option<&'a RawValue>,
}

impl<'a> Answer<'a> {
    /// An answer with nothing beside its outcome.
    pub fn new(outcome: Result<&'a RawValue, &'a RawValue>) -> Self {
        Self {
            outcome: outcome.map(Payload::from),
            cost: None,
            retry_after: None,
            credential_update: None,
        }
    }

    /// Reads an answer and checks all but its result, whose shape depends on the method.
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        Self::parse_for(None, body)
    }

    /// As [`parse`](Self::parse). If the result fits `signature`, checking it will cost nothing.
    pub fn parse_for(
        signature: Option<&'static Signature>,
        body: &'a [u8],
    ) -> Result<Self, Malformed> {
        const KEYS: [&str; 6] = ["result", "ok", "error", "cost", "retryAfter", "credentialUpdate"];
        let [result, ok, error, cost, retry_after, update] =
            read_keys(body, KEYS, |_| Some(&signature?.result))?;
        let checked = |name, shape: &Shape, value: Option<Payload<'a>>| {
            value.map(|value| shape.check_key(name, value.get()).map(|()| value)).transpose()
        };
        let outcome = match checked("ok", &Bool, ok)?.ok_or_else(|| Bool.missing("ok"))?.get() {
            "true" => Ok(result.unwrap_or(RawValue::NULL.into())),
            _ => Err(checked("error", &ERROR, error)?.ok_or_else(|| ERROR.missing("error"))?),
        };
        let outcome = outcome.map_err(Payload::to_raw);
        let seconds = checked("retryAfter", &Amount, retry_after)?
            .and_then(|seconds| seconds.get().parse::<f64>().ok());
        let retry_after = seconds.map(|seconds| seconds.min(MAX_DURATION.as_secs_f64()));
        let cost = checked("cost", &COST, cost)?.map(Payload::to_raw);
        let update = checked("credentialUpdate", &CREDENTIAL_UPDATE, update)?.map(Payload::to_raw);
        Ok(Self { outcome, cost, retry_after, credential_update: update })
    }

    /// The answer's body.
    pub fn to_vec(&self) -> Vec<u8> {
        let finite = self.retry_after.filter(|seconds| seconds.is_finite());
        let (ok, key, payload) = match self.outcome {
            Ok(result) => ("true", "result", result.get()),
            Err(error) => ("false", "error", error.get()),
        };
        let mut body = Spliced::new(payload);
        body.write_json("ok", Some(ok));
        body.write_payload(key);
        body.write_json("cost", self.cost.map(RawValue::get));
        body.write_json("retryAfter", finite.map(|seconds| seconds.to_string()).as_deref());
        body.write_json("credentialUpdate", self.credential_update.map(RawValue::get));
        body.finish().slices().concat()
    }
}

/// Leaves out the payloads, which hold secrets.
impl std::fmt::Debug for Answer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Answer").field("ok", &self.outcome.is_ok()).finish_non_exhaustive()
    }
}
