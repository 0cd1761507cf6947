//! Operating a host: its status, its log, and its modules' lives.

use std::time::Duration;

use http::Method;
use lf_api::logs::LogPage;
use lf_api::reload::Reloaded;
use lf_api::status::{ModuleStatus, Status};
use lf_protocol::display_duration;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Client, Error, module_route};

/// For a request that a working host answers at once.
const PROMPTLY: Duration = Duration::from_secs(10);

/// Which lines [`Client::logs`] asks for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LogQuery {
    /// Only this module's.
    pub module: Option<String>,
    /// At most this many, the latest. The default is 100.
    pub lines: Option<usize>,
    /// Only those that came after the page whose `next` this is.
    pub after: u64,
    /// How long to wait if there are none yet, up to a minute.
    pub wait: Duration,
}

impl Client {
    /// The host and its modules, as they are now.
    pub async fn status(&self) -> Result<Status, Error> {
        self.ask_within(PROMPTLY, Method::GET, "/v1/modules").await
    }

    /// Recent output of the modules, and the host's own log.
    pub async fn logs(&self, query: &LogQuery) -> Result<LogPage, Error> {
        let wait = display_duration(query.wait).to_string();
        let pairs = (
            ("module", &query.module),
            ("lines", query.lines),
            ("after", query.after),
            ("wait", wait),
        );
        let route =
            format!("/v1/logs?{}", serde_urlencoded::to_string(pairs).map_err(Error::setup)?);
        self.ask_within(query.wait.saturating_add(PROMPTLY), Method::GET, &route).await
    }

    /// Starts a module and those that it comes after. Returns when it is ready.
    pub async fn start(&self, module: &str) -> Result<ModuleStatus, Error> {
        self.ask(Method::POST, &(module_route(module) + "/start")).await
    }

    /// Lets a module finish its calls, and stops it. Returns when its processes are gone.
    pub async fn stop(&self, module: &str) -> Result<ModuleStatus, Error> {
        self.ask(Method::POST, &(module_route(module) + "/stop")).await
    }

    /// Replaces a module's processes without losing a call. On an error the old ones serve on,
    /// unless the module has `overlap: false`.
    pub async fn restart(&self, module: &str) -> Result<ModuleStatus, Error> {
        self.ask(Method::POST, &(module_route(module) + "/restart")).await
    }

    /// Applies what the project's files now say. If they have a problem, it is refused with status 422
    /// and nothing changes.
    pub async fn reload(&self) -> Result<Reloaded, Error> {
        self.ask(Method::POST, "/v1/reload").await
    }

    /// A link that signs a browser in to the dashboard at `url`, for ten minutes.
    #[doc(hidden)]
    pub async fn dashboard_link(&self, url: &str, once: bool) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Issued {
            ticket: String,
        }

        let Issued { ticket } =
            self.submit(Method::POST, "/v1/tickets", &serde_json::json!({ "once": once })).await?;
        Ok(format!("{}/#ticket={ticket}", url.trim_end_matches('/')))
    }

    /// Asks the host to finish its calls, stop its modules and exit. Returns when it has begun.
    pub async fn shut_down(&self) -> Result<(), Error> {
        self.ask_within::<IgnoredAny>(PROMPTLY, Method::POST, "/v1/shutdown").await.map(drop)
    }

    async fn ask_within<T: DeserializeOwned>(
        &self,
        limit: Duration,
        method: Method,
        route: &str,
    ) -> Result<T, Error> {
        let silent = |_| Error::Lost(format!("it was silent for {}", display_duration(limit)));
        tokio::time::timeout(limit, self.ask(method, route)).await.map_err(silent)?
    }
}
