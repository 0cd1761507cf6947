//! Calls a module through the kit's own dispatch, under a fake host that keeps what it did.
//!
//! ```
//! use lf_kit::testing::TestModule;
//! use lf_kit::{Ctx, Module};
//! use serde_json::{Value, json};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> lf_kit::Result<()> {
//! let module = Module::adapter("counter").method("count", |ctx: Ctx, _: Value| async move {
//!     ctx.kv().update("count", |count| count.unwrap_or(0) + 1).await
//! });
//! let counter = TestModule::new(module)?;
//! counter.set_kv("count", 41);
//!
//! assert_eq!(counter.call("count", json!({})).await?, 42);
//! assert_eq!(counter.activity().kv["count"], 42);
//! # Ok(())
//! # }
//! ```

mod activity;
mod doors;
mod fake_host;
mod loopback;
mod outputs;
mod request;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use http::Response;
use http_body_util::BodyExt;
use lf_protocol::methods::{FileRef, Method, RefreshCredential};
use lf_protocol::slots::{
    CallModel, CostLine, DrivePage, ModelAnswer, OcrText, PageAnswer, ReadOcr,
};
use lf_protocol::{Answer, CallError, Manifest, Origin, code};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::to_raw_value;

pub use self::activity::{Activity, SentRequest};
use self::fake_host::FakeHost;
use self::outputs::Problem;
use self::request::Install;
use crate::decode::from_json;
use crate::host::Host;
use crate::offers::OFFERS_PATH;
use crate::{Credential, Error, Module, Result, Service, StartError};

/// A module with a fake host of its own. Its calls may run at once, and there is nothing to close.
///
/// The host's doors use no socket, so they work while tokio's time is paused.
pub struct TestModule {
    service: Service,
    manifest: Manifest,
    host: Arc<FakeHost>,
    install: parking_lot::Mutex<Install>,
}

impl TestModule {
    /// Checks the module's declarations, as starting it would.
    pub fn new(module: Module) -> Result<Self, StartError> {
        let host = Arc::new(FakeHost::default());
        let (service, manifest) = module.under(Arc::<FakeHost>::clone(&host))?;
        host.state.lock().may_use_models = manifest.host_models;
        service.shared.offers.set_origin(Origin::Unix("/offers".into()));
        Ok(Self { service, manifest, host, install: Default::default() })
    }

    /// Calls a method, with the params that `lf call` would add, and gives its result.
    ///
    /// The error's code is `invalid_result` if a host would refuse the result's shape, and
    /// `bad_request` if the test has set a setting or a credential that is not declared.
    pub async fn call(&self, method: &str, params: Value) -> Result<Value, CallError> {
        let install = self.install.lock().clone();
        let request = install.request(&self.manifest, method, params, self.host.now())?;
        let answer = self.service.answer(request.as_bytes(), install.team.as_deref()).await;
        let answer =
            answer.map_err(|fault| CallError::new(code::BAD_REQUEST, fault.to_string()))?;
        self.take_answer(method, &answer).unwrap_or_else(|problem| Err(invalid_result(problem)))
    }

    /// As [`call`](Self::call), with the types of one of the protocol's methods.
    pub async fn send<M: Method>(&self, params: M) -> Result<M::Output, CallError> {
        let params = serde_json::to_value(params)
            .map_err(|why| CallError::new(code::BAD_REQUEST, why.to_string()))?;
        let result = self.call(M::NAME, params).await?;
        to_raw_value(&result).and_then(|raw| from_json(&raw)).map_err(invalid_result)
    }

    /// A copy of the module's state, and of what it has done so far.
    pub fn activity(&self) -> Activity {
        self.host.state.lock().activity.clone()
    }

    /// The credential that the next call carries, with the module's updates.
    pub fn credential(&self) -> Option<Credential> {
        self.install.lock().credential.clone()
    }

    /// Has later calls carry this credential, which the module must declare.
    pub fn set_credential<'a>(
        &self,
        name: &str,
        fields: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) {
        let fields = fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        self.install.lock().credential = Some(Credential { name: name.into(), fields });
    }

    /// Has later calls carry this setting, which the module must declare.
    pub fn set_setting(&self, name: &str, value: impl Into<Value>) {
        self.install.lock().settings.insert(name.into(), value.into());
    }

    /// Sets what [`Ctx::team`](crate::Ctx::team) gives.
    pub fn set_team(&self, team: &str) {
        self.install.lock().team = Some(team.into());
    }

    /// Sets what [`Ctx::cache_scope_id`](crate::Ctx::cache_scope_id) gives.
    pub fn set_cache_scope_id(&self, id: &str) {
        self.install.lock().cache_scope_id = Some(id.into());
    }

    /// Writes a key of the module's state.
    pub fn set_kv(&self, key: &str, value: impl Into<Value>) {
        self.host.state.lock().activity.kv.insert(key.into(), value.into());
    }

    /// Stops the clock of [`Ctx::now`](crate::Ctx::now) at `time`.
    pub fn set_time(&self, time: SystemTime) {
        self.host.state.lock().time = Some(time);
    }

    /// Moves that clock on, and stops it there. Timers are not affected.
    pub fn advance(&self, by: Duration) {
        self.set_time(self.host.now() + by);
    }

    /// Answers [`Ctx::models`](crate::Ctx::models). Until then, the slot is empty.
    pub fn fake_models(&self, answer: impl Fn(CallModel) -> ModelAnswer + Send + Sync + 'static) {
        self.host.fill_slot("models", answer);
    }

    /// Answers [`Ctx::ocr`](crate::Ctx::ocr). Until then, the slot is empty.
    pub fn fake_ocr(&self, answer: impl Fn(ReadOcr) -> OcrText + Send + Sync + 'static) {
        self.host.fill_slot("ocr", answer);
    }

    /// Answers a browser session's `page` and `at`. Until then, the slot is empty.
    pub fn fake_browser(&self, answer: impl Fn(DrivePage) -> PageAnswer + Send + Sync + 'static) {
        self.host.fill_slot("browser", answer);
    }

    /// Serves a fake provider on loopback until the test's runtime ends, and gives its base URL.
    /// Its requests are kept in [`Activity::requests`].
    pub async fn fake_provider<B: Into<Vec<u8>>>(
        &self,
        answer: impl Fn(&SentRequest) -> Response<B> + Send + Sync + 'static,
    ) -> Result<String> {
        let host = Arc::clone(&self.host);
        loopback::serve(move |request| {
            host.state.lock().activity.requests.push(request.clone());
            answer(&request).map(Into::into)
        })
        .await
    }

    /// A file ref to pass in params, which the module can read until the test's runtime ends.
    pub async fn file(&self, content: impl Into<Vec<u8>>) -> Result<FileRef> {
        let content = content.into();
        let size = Some(content.len().into());
        let url = Some(loopback::serve(move |_| Response::new(content.clone())).await?);
        Ok(FileRef { size, url, ..FileRef::default() })
    }

    /// The bytes that the module offers at `url`. As with a host, an offer is read once.
    pub async fn download(&self, url: &str) -> Result<Vec<u8>> {
        let path = url.rfind(OFFERS_PATH).map(|start| &url[start..]);
        let offer = path.and_then(|path| self.service.shared.offers.take(path));
        let (_, body) = offer.ok_or_else(|| Error::new("not_found", "no file is on offer here"))?;
        Ok(body.collect().await?.to_bytes().into())
    }

    /// Does with an answer what a host does. The outer error says why a host would refuse it.
    fn take_answer(&self, method: &str, body: &[u8]) -> Result<Result<Value, CallError>, Problem> {
        let answer = Answer::parse(body)?;
        let cost: Option<Vec<CostLine>> = answer.cost.map(from_json).transpose()?;
        let retry_after = answer.retry_after.map(Duration::try_from_secs_f64).transpose()?;
        {
            let activity = &mut self.host.state.lock().activity;
            activity.charges.extend(cost.unwrap_or_default());
            activity.retry_after = retry_after;
        }
        if let Some(update) = answer.credential_update {
            self.update_credential(from_json(update)?);
        }
        let result = match answer.outcome {
            Ok(result) => result.to_raw(),
            Err(error) => return Ok(Err(from_json(error)?)),
        };
        let value = outputs::check_result(method, result)?;
        if method == RefreshCredential::NAME {
            self.update_credential(from_json(result)?);
        }
        Ok(Ok(value))
    }

    fn update_credential(&self, Update { fields }: Update) {
        if let Some(credential) = &mut self.install.lock().credential {
            credential.fields.extend(fields.clone());
        }
        self.host.state.lock().activity.credential_updates.push(fields);
    }
}

#[derive(Deserialize)]
struct Update {
    fields: BTreeMap<String, String>,
}

fn invalid_result(problem: impl ToString) -> CallError {
    CallError::new("invalid_result", problem.to_string())
}
