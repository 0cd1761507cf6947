//! How a check calls the module, and says what it expected.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lf_protocol::slots::Settings;
use lf_protocol::{CallError, Manifest, Slot};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::store;
use crate::peer::Peer;
use crate::report::{Checked, Miss};

/// How long a span of well under a second may take to end.
const PATIENCE: Duration = Duration::from_secs(5);
/// The most characters of a request or an answer that a line shows.
const SHOWN: usize = 300;

/// One check's view of the module.
pub struct Probe<'a> {
    pub slot: Slot,
    pub manifest: &'a Manifest,
    pub settings: &'a Settings,
    /// Starts every name that this run of the suite makes up.
    pub run: String,
    /// Starts every name that this check makes up.
    pub name: String,
    /// Whether the check has named a scratch install or queue of a store.
    pub has_stored: Cell<bool>,
    peer: &'a dyn Peer,
    deferred: RefCell<Vec<(&'static str, Value)>>,
}

impl<'a> Probe<'a> {
    pub fn new(
        slot: Slot,
        manifest: &'a Manifest,
        settings: &'a Settings,
        peer: &'a dyn Peer,
    ) -> Self {
        let run = format!("lf-conformance-{:016x}", rand::random::<u64>());
        let (name, has_stored, deferred) = (run.clone(), Cell::default(), RefCell::default());
        Self { slot, manifest, settings, run, name, has_stored, peer, deferred }
    }

    pub fn renamed(&self) -> Self {
        let name = format!("{}-{:08x}", self.run, rand::random::<u32>());
        Self {
            name,
            run: self.run.clone(),
            ..Self::new(self.slot, self.manifest, self.settings, self.peer)
        }
    }

    /// The made-up name for `what`.
    pub fn own(&self, what: impl Display) -> String {
        format!("{}-{what}", self.name)
    }

    pub fn lists(&self, method: &str) -> bool {
        self.manifest.methods.iter().any(|listed| listed == method)
    }

    /// Skips the check unless the module has this optional method.
    pub fn needs(&self, method: &str) -> Checked<()> {
        let why = || Miss::skip(format!("the manifest does not list the optional `{method}`"));
        self.lists(method).then_some(()).ok_or_else(why)
    }

    /// Makes the call when the check has ended.
    pub fn defer(&self, method: &'static str, params: Value) {
        self.deferred.borrow_mut().push((method, params));
    }

    pub async fn tidy(&self) -> Checked<()> {
        let deferred = self.deferred.take();
        let calls = deferred.iter().map(|(method, params)| self.text(method, params));
        let undone = join_all(calls).await.into_iter().try_for_each(|answer| answer.map(drop));
        if self.has_stored.get() { undone.and(store::tidy(self).await) } else { undone }
    }

    /// The module's answer, which may be an error.
    pub async fn attempt(
        &self,
        method: &str,
        params: &impl Serialize,
    ) -> Checked<Result<Box<RawValue>, CallError>> {
        let params = to_raw_value(params).map_err(|why| Miss::fail("params to send", why))?;
        self.peer.call(method, &params).await
    }

    /// The result, as it was written.
    pub async fn text(&self, method: &str, params: &impl Serialize) -> Checked<Box<RawValue>> {
        self.attempt(method, params).await?.map_err(|error| {
            let expected = format!("{method} {} to succeed", self.shown(params));
            Miss::fail(expected, format_args!("the error {}", self.shown(&error)))
        })
    }

    pub async fn ask(&self, method: &str, params: impl Serialize) -> Checked<Value> {
        let text = self.text(method, &params).await?;
        serde_json::from_str(text.get()).map_err(|why| {
            Miss::fail(format_args!("{method} to answer plain JSON ({why})"), shown(&text))
        })
    }

    /// The result must hold `expected`, and may have keys besides.
    pub async fn expect(
        &self,
        method: &str,
        params: impl Serialize,
        expected: Value,
    ) -> Checked<Value> {
        let came = self.ask(method, &params).await?;
        let Some(difference) = difference(&came, &expected) else { return Ok(came) };
        let (params, expected) = (self.shown(&params), self.shown(&expected));
        let mut came = self.shown(&came);
        if came.chars().count() > SHOWN {
            came += &format!(", in which result{}", difference.replace(&self.name, "scratch"));
        }
        Err(Miss::fail(format_args!("{method} {params} to answer {expected}"), came))
    }

    /// The answer must be an error, and have the code if one is given.
    pub async fn refuses(&self, method: &str, params: Value, code: Option<&str>) -> Checked<()> {
        let came = match self.attempt(method, &params).await? {
            Err(error) if code.is_none_or(|code| code == error.code) => return Ok(()),
            Err(error) => format!("the error {}", self.shown(&error)),
            Ok(result) => format!("the result {}", self.shown(&result)),
        };
        let how = code.map(|code| format!(" as `{code}`")).unwrap_or_default();
        Err(Miss::fail(format_args!("{method} {} to be refused{how}", self.shown(&params)), came))
    }

    /// Shortens the made-up names, and leaves out the settings, which may be secret.
    fn shown(&self, json: &impl Serialize) -> String {
        let mut text = serde_json::to_string(json).unwrap_or_default();
        if let Ok(settings) = serde_json::to_string(self.settings) {
            text = text.replace(&format!(r#""settings":{settings}"#), r#""settings":…"#);
        }
        clipped(text.replace(&self.name, "scratch"))
    }
}

pub fn ensure(is_so: bool, expected: impl Display, came: &impl Serialize) -> Checked<()> {
    is_so.then_some(()).ok_or_else(|| Miss::fail(expected, shown(came)))
}

/// No line of a `cost` takes money back.
pub fn ensure_cost(answer: &Value) -> Checked<()> {
    let mut lines = items(&answer["cost"]).iter();
    let is_sound = lines.all(|line| line["microdollars"].as_f64() >= Some(0.0));
    ensure(is_sound, "a cost of 0 or more microdollars", &answer["cost"])
}

/// The elements of an array, and none of anything else.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Makes `count` jobs at once. All end before any failure is given, so none outlives the tidying.
pub async fn at_once<T>(count: usize, job: impl AsyncFn(usize) -> Checked<T>) -> Checked<Vec<T>> {
    join_all((0..count).map(|index| job(index))).await.into_iter().collect()
}

/// Asks until the answer is yes.
pub async fn eventually(expected: &str, ask: impl AsyncFn() -> Checked<bool>) -> Checked<()> {
    let start = Instant::now();
    while !ask().await? {
        if start.elapsed() > PATIENCE {
            return Err(Miss::fail(expected, format_args!("no change in {PATIENCE:?}")));
        }
        pause(10).await;
    }
    Ok(())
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
    clipped(serde_json::to_string(json).unwrap_or_default())
}

fn clipped(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(SHOWN) {
        text.replace_range(end.., &format!("… ({} bytes)", text.len()));
    }
    text
}
