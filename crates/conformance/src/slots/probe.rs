//! One check of a slot: how it is declared, calls the module, and says what it expected.

use std::fmt::Display;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use futures_util::future::{LocalBoxFuture, join_all};
use lf_base::json::raw;
use lf_protocol::Manifest;
use lf_protocol::slots::Settings;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::client::Peer;
use crate::report::{CheckError, CheckResult, fail, skip_if};

/// How long to wait for a lease or a window of well under a second to end.
const WAIT_TIMEOUT: Duration = Duration::from_secs(5);
/// The most characters of a request or an answer that a line shows.
const MAX_SHOWN_CHARS: usize = 300;

/// Builds a table of cases from rows of `"name": check, "what a pass shows";`. A row may give its
/// check arguments, which follow the probe.
macro_rules! cases {
    ($($name:literal: $($check:ident)::+ $(($($arg:expr),+))?, $shows:literal;)+) => {
        &[$(Case {
            name: $name,
            shows: $shows,
            check: |probe| Box::pin($($check)::+(probe $($(, $arg)+)?)),
        }),+]
    };
}
pub(super) use cases;

pub struct Case {
    pub name: &'static str,
    pub shows: &'static str,
    pub check: for<'a> fn(&'a Probe<'a>) -> LocalBoxFuture<'a, CheckResult<()>>,
}

/// One check's view of the module.
pub struct Probe<'a> {
    pub manifest: &'a Manifest,
    pub settings: &'a Settings,
    /// The prefix of every scratch name in this run of the suite.
    pub run: String,
    /// The prefix of every scratch name in this check.
    pub name: String,
    /// How long [`eventually`](Self::eventually) waits.
    pub wait_timeout: Duration,
    /// Set once the check has named a scratch install or queue, which must be cleaned up.
    pub has_used_store: OnceLock<()>,
    peer: &'a dyn Peer,
    deferred: Mutex<Vec<(&'static str, Box<RawValue>)>>,
}

impl<'a> Probe<'a> {
    pub fn new(manifest: &'a Manifest, settings: &'a Settings, peer: &'a dyn Peer) -> Self {
        let run = format!("lf-conformance-{:016x}", rand::random::<u64>());
        Self {
            manifest,
            settings,
            name: run.clone(),
            run,
            wait_timeout: WAIT_TIMEOUT,
            has_used_store: OnceLock::new(),
            peer,
            deferred: Mutex::default(),
        }
    }

    /// A probe for one check, with a scratch name of its own.
    pub fn renamed(&self) -> Self {
        let name = format!("{}-{:08x}", self.run, rand::random::<u32>());
        let (has_used_store, deferred) = (OnceLock::new(), Mutex::default());
        Self { name, run: self.run.clone(), has_used_store, deferred, ..*self }
    }

    /// The scratch name for `what`.
    pub fn own(&self, what: impl Display) -> String {
        format!("{}-{what}", self.name)
    }

    pub fn lists(&self, method: &str) -> bool {
        self.manifest.methods.iter().any(|listed| listed == method)
    }

    /// Whether the module is one of lf's own, of which a check may ask more than the contract does.
    pub fn is_bundled(&self) -> bool {
        self.peer.is_bundled()
    }

    /// Skips the check unless the module has this optional method.
    pub fn needs(&self, method: &str) -> CheckResult<()> {
        skip_if(!self.lists(method), format!("the manifest does not list the optional `{method}`"))
    }

    /// Makes the call when the check has ended.
    pub fn defer(&self, method: &'static str, params: Value) {
        self.deferred.lock().push((method, raw(&params)));
    }

    pub async fn run_deferred(&self) -> CheckResult<()> {
        let deferred = std::mem::take(&mut *self.deferred.lock());
        let calls = deferred.iter().map(|(method, params)| self.call_raw(method, params));
        join_all(calls).await.into_iter().try_for_each(|answer| answer.map(drop))
    }

    /// The result, as it was written.
    pub async fn call_raw(&self, method: &str, params: &RawValue) -> CheckResult<Box<RawValue>> {
        self.peer.call_raw(method, params).await?.map_err(|error| {
            let expected = format!("{method} {} to succeed", self.shown(&params));
            CheckError::fail(expected, format_args!("the error {}", self.shown(&error)))
        })
    }

    pub async fn call(&self, method: &str, params: impl Serialize) -> CheckResult<Value> {
        let text = self.call_raw(method, &raw(&params)).await?;
        let expected = |error| format!("{method} to answer plain JSON ({error})");
        serde_json::from_str(text.get()).or_else(|error| fail(expected(error), shown(&text)))
    }

    /// Calls a slot's `open` method with the install's settings.
    pub async fn open(&self, method: &str) -> CheckResult<()> {
        self.call(method, json!({"settings": self.settings})).await.map(drop)
    }

    /// The result must hold `expected`, and may have keys besides.
    pub async fn expect(&self, method: &str, params: Value, expected: Value) -> CheckResult<()> {
        self.call_expecting(method, params, expected).await.map(drop)
    }

    /// As [`expect`](Self::expect), and returns the result.
    pub async fn call_expecting(
        &self,
        method: &str,
        params: impl Serialize,
        expected: Value,
    ) -> CheckResult<Value> {
        let came = self.call(method, &params).await?;
        let Some(difference) = difference(&came, &expected) else { return Ok(came) };
        let (params, expected) = (self.shown(&params), self.shown(&expected));
        let mut came = self.shown(&came);
        if came.chars().count() > MAX_SHOWN_CHARS {
            came += &format!(", in which result{}", difference.replace(&self.name, "scratch"));
        }
        fail(format_args!("{method} {params} to answer {expected}"), came)
    }

    /// The answer must be an error, and have the code if one is given.
    pub async fn fails(&self, method: &str, params: Value, code: Option<&str>) -> CheckResult<()> {
        let came = match self.peer.call_raw(method, &raw(&params)).await? {
            Err(error) if code.is_none_or(|code| code == error.code) => return Ok(()),
            Err(error) => format!("the error {}", self.shown(&error)),
            Ok(result) => format!("the result {}", self.shown(&result)),
        };
        let how = code.map(|code| format!(" as `{code}`")).unwrap_or_default();
        fail(format_args!("{method} {} to be refused{how}", self.shown(&params)), came)
    }

    pub async fn eventually(
        &self,
        expected: &str,
        condition: impl AsyncFn() -> CheckResult<bool>,
    ) -> CheckResult<()> {
        let (start, limit) = (Instant::now(), self.wait_timeout);
        while !condition().await? {
            if start.elapsed() > limit {
                return fail(expected, format_args!("no change in {limit:?}"));
            }
            pause(10).await;
        }
        Ok(())
    }

    /// Shows JSON with its scratch names shortened, and without the settings, which may be secret.
    fn shown(&self, json: &impl Serialize) -> String {
        let settings = format!(r#""settings":{}"#, raw(self.settings));
        let text = raw(json).get().replace(&settings, r#""settings":…"#);
        clipped(text.replace(&self.name, "scratch"))
    }
}

pub fn ensure(holds: bool, expected: impl Display, came: &impl Serialize) -> CheckResult<()> {
    holds.then_some(()).ok_or_else(|| CheckError::fail(expected, shown(came)))
}

/// Checks that no line of a `cost` is negative.
pub fn ensure_cost(answer: &Value) -> CheckResult<()> {
    let mut lines = items(&answer["cost"]).iter();
    let is_sound = lines.all(|line| line["microdollars"].as_f64() >= Some(0.0));
    ensure(is_sound, "a cost of 0 or more microdollars", &answer["cost"])
}

/// The elements of an array. Any other value has none.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Runs `count` jobs at once. All end before a failure is returned, so none outlives the clean-up.
pub async fn concurrently<T>(
    count: usize,
    job: impl AsyncFn(usize) -> CheckResult<T>,
) -> CheckResult<Vec<T>> {
    join_all((0..count).map(|index| job(index))).await.into_iter().collect()
}

/// JSON that is sent exactly as `text` writes it.
pub fn verbatim(text: &str) -> CheckResult<Box<RawValue>> {
    serde_json::from_str(text).map_err(|error| CheckError::fail("JSON to send", error))
}

pub async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// The path to the first thing that is not as expected, and what is there. An absent key is `null`.
fn difference(came: &Value, expected: &Value) -> Option<String> {
    match (came, expected) {
        (Value::Object(_), Value::Object(keys)) => keys.iter().find_map(|(key, expected)| {
            Some(format!(".{key}{}", difference(&came[key], expected)?))
        }),
        (Value::Array(came), Value::Array(expected)) if came.len() != expected.len() => {
            Some(format!(" has {} elements, not {}", came.len(), expected.len()))
        }
        (Value::Array(came), Value::Array(expected)) => {
            let mut pairs = came.iter().zip(expected).enumerate();
            pairs.find_map(|(index, (a, b))| Some(format!("[{index}]{}", difference(a, b)?)))
        }
        _ => (came != expected).then(|| format!(" is {}", shown(came))),
    }
}

fn shown(json: &impl Serialize) -> String {
    clipped(raw(json).to_string())
}

fn clipped(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_SHOWN_CHARS) {
        text.replace_range(end.., &format!("… ({} bytes)", text.len()));
    }
    text
}
