//! The client: finding a host, and the requests that are about no single module or listen.

use std::io::{Cursor, Read};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};
use lf_api::actions::{ActionOutcome, ActionRequest};
use lf_api::awaits::{Await, AwaitPage, AwaitQuery, AwaitRequest, AwaitState, AwaitsQuery};
use lf_api::connections::{
    Connected, Connection, ConnectionUpdate, Connections, CredentialForm, CredentialQuery, Deleted,
    InstallForm, InstallRequest, NewConnection, Redirect, SignIn, SignInRequest,
};
use lf_api::control::{Cleared, Empty, IssuedTicket, TicketRequest};
use lf_api::files::{DeleteRequest, FileQuery};
use lf_api::history::{CallPage, CallRecord, CallsQuery};
use lf_api::listens::{CreatedListen, ListenPage, ListenQuery, ListenRequest};
use lf_api::logs::{LogPage, LogQuery};
use lf_api::mcp::{MCP_PATH, McpQuery};
use lf_api::receipts::{Moved, Receipt, ReceiptPage, ReceiptQuery};
use lf_api::reload::Reloaded;
use lf_api::runs::{Ending, Spend};
use lf_api::status::{ModuleStatus, Status};
use lf_api::tokens::{CreatedToken, Token, TokenList, TokenRequest};
use lf_api::upgrade::{Upgrade, UpgradeQuery};
use lf_base::Secret;
use lf_discovery::{Location, Record, state};
use lf_http::{Auth, AuthHeader, Endpoint};
use lf_protocol::methods::FileRef;
use lf_protocol::slots::FilePage;
use lf_protocol::{Address, CallError};
use serde::Serialize;
use serde_json::value::to_raw_value;

use crate::error::{Error, Result};
use crate::files::{self, FileReader};
use crate::listen::Listen;
use crate::module::Module;
use crate::process::Process;
use crate::retry::{LONG_POLL, QUICK_TIMEOUT, through_outages, within};
use crate::transport::{Transport, module_route, segment, with_query};
use crate::webhooks::Webhooks;

/// A connection pool to one running host. Clones share it. It needs a Tokio runtime.
///
/// ```no_run
/// use lf_client::protocol::methods::{CreateRecord, Fields};
///
/// # async fn example() -> Result<(), lf_client::Error> {
/// let lf = lf_client::Client::discover()?;
/// let fields = Fields::from_iter([("Name".into(), "Vireo Robotics".into())]);
/// let create = CreateRecord { record_type: "Company".into(), fields, ..Default::default() };
/// let company = lf.module("acme_crm").call(&create).await?;
/// println!("made {}", company.external_id);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Client {
    transport: Transport,
}

impl Client {
    /// Finds the host at `LF_URL`, with the token in `LF_API_TOKEN`. Without `LF_URL`, it finds the
    /// host as the `lf` command does: the project is the one that `LF_CONFIG` names, or else the one
    /// in or above the working folder.
    pub fn discover() -> Result<Self> {
        if let Some(url) = std::env::var_os("LF_URL").filter(|url| !url.is_empty()) {
            return match std::env::var("LF_API_TOKEN").unwrap_or_default().trim() {
                "" => Err(Error::setup("LF_URL is set, so LF_API_TOKEN must be set too")),
                token => Self::new(&url.to_string_lossy(), token),
            };
        }
        let config = std::env::var_os("LF_CONFIG").filter(|path| !path.is_empty());
        Self::at(&Location::find(config.as_deref().map(Path::new)).map_err(Error::setup)?)
    }

    /// Finds the host of the project at `path`, which is an `lf.yaml` or its folder.
    pub fn for_project(path: impl AsRef<Path>) -> Result<Self> {
        Self::at(&Location::find(Some(path.as_ref())).map_err(Error::setup)?)
    }

    /// A client of the host at `url`: `https://…`, `unix:<path>`, or `http://…` on loopback.
    pub fn new(url: &str, api_token: &str) -> Result<Self> {
        Self::build(url.parse().map_err(Error::setup)?, None, Secret::new(api_token.into()))
    }

    /// As [`new`](Self::new), trusting the roots in the PEM file `ca` beside the system's.
    pub fn with_ca(url: &str, api_token: &str, ca: impl AsRef<Path>) -> Result<Self> {
        let address = url.parse().map_err(Error::setup)?;
        Self::build(address, Some(ca.as_ref()), Secret::new(api_token.into()))
    }

    #[doc(hidden)]
    pub fn at(location: &Location) -> Result<Self> {
        let record = Record::find(&location.state_dir).map_err(Error::setup)?;
        let record = record.ok_or_else(|| Error::NoHost(location.root.clone()))?;
        let token = state::read_api_token(location).map_err(Error::setup)?;
        Self::build(Address::unix(record.socket), None, token)
    }

    #[doc(hidden)]
    pub fn build(address: Address, ca: Option<&Path>, secret: Secret) -> Result<Self> {
        let auth = Auth { header: AuthHeader::Bearer, secret };
        let endpoint = Endpoint::new(address, ca).and_then(|endpoint| endpoint.with_auth(&auth));
        Ok(Self { transport: Transport(endpoint.map_err(Error::setup)?.into()) })
    }

    /// The module of this name. If there is none, the first call fails.
    pub fn module(&self, name: &str) -> Module {
        Module { transport: self.transport.clone(), name: name.into(), query: Default::default() }
    }

    /// The process of this name. If there is none, the first request fails.
    pub fn process(&self, name: &str) -> Process {
        Process::new(self.transport.clone(), name)
    }

    /// The listen of this name. If there is none, the first request fails.
    pub fn listen(&self, name: &str) -> Listen {
        let route = format!("/v1/listens/{}", segment(name));
        Listen { transport: self.transport.clone(), route, lease: None }
    }

    /// Runs the action named `connector.action`. A failed action is an outcome, not an error.
    pub async fn action(&self, name: &str, request: &ActionRequest) -> Result<ActionOutcome> {
        self.transport.post(&format!("/v1/actions/{}", segment(name)), request).await
    }

    /// Posts one message of the Model Context Protocol, and returns the body of whatever answers.
    #[doc(hidden)]
    pub async fn mcp(&self, query: &McpQuery, headers: HeaderMap, body: Bytes) -> Result<Bytes> {
        let mut request =
            self.transport.request(Method::POST, &with_query(MCP_PATH, query)?, body)?;
        request.headers_mut().extend(headers);
        Ok(self.transport.exchange(request).await?.body)
    }

    /// Stores up to `maxFileSize` bytes in the `files` slot, under the last component of `name`.
    pub async fn upload(
        &self,
        name: &str,
        content_type: &str,
        bytes: impl Into<Bytes>,
    ) -> Result<FileRef> {
        let bytes = bytes.into();
        self.upload_from(name, content_type, Some(bytes.len() as u64), Cursor::new(bytes)).await
    }

    /// As [`upload`](Self::upload), in constant memory. `reader` is read on a thread that may
    /// block. If its `length` is given, a file that is too large is refused before it is read.
    pub async fn upload_from(
        &self,
        name: &str,
        content_type: &str,
        length: Option<u64>,
        reader: impl Read + Send + 'static,
    ) -> Result<FileRef> {
        files::upload(&self.transport, name, content_type, length, Box::new(reader)).await
    }

    /// A page of up to `limit` stored files. `after` is the `next` of the previous page.
    pub async fn files(&self, after: Option<&str>, limit: u32) -> Result<FilePage> {
        let query = FileQuery { after: after.map(Into::into), limit: Some(limit) };
        self.transport.send(Method::GET, &with_query("/v1/files", &query)?).await
    }

    /// Deletes a stored file. A file that is not there is refused with status 404.
    pub async fn delete_file(&self, file: &FileRef) -> Result<()> {
        let request = DeleteRequest { r#ref: file.clone() };
        self.transport.post::<Empty>("/v1/files/delete", &request).await.map(drop)
    }

    /// Opens a ref, whether the file is stored, a module's, or at a public HTTPS URL.
    ///
    /// ```no_run
    /// # async fn example(lf: lf_client::Client) -> Result<(), lf_client::Error> {
    /// let file = lf.upload("note.txt", "text/plain", "Hello").await?;
    /// let mut reader = lf.open(&file).await?;
    /// while let Some(chunk) = reader.chunk().await? {
    ///     println!("{} bytes", chunk.len());
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn open(&self, file: &FileRef) -> Result<FileReader> {
        self.open_as(file, None, None).await
    }

    #[doc(hidden)]
    pub async fn open_as(
        &self,
        file: &FileRef,
        module: Option<&str>,
        using: Option<&str>,
    ) -> Result<FileReader> {
        files::open(&self.transport, file, module, using).await
    }

    /// What the calls of a [run](Module::run) have cost, or `None` if no call reported a cost.
    pub async fn spend(&self, run: &str) -> Result<Option<Spend>> {
        match self.transport.send(Method::GET, &format!("/v1/runs/{}", segment(run))).await {
            Err(Error::Refused { status: 404, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Reports how a run ended. A host that is recording then writes the run to its recording.
    pub async fn end_run(
        &self,
        run: &str,
        outcome: Result<impl Serialize, CallError>,
    ) -> Result<()> {
        let ending = match outcome {
            Ok(result) => Ending::Result(to_raw_value(&result).map_err(Error::json)?),
            Err(error) => Ending::Failure(error.into()),
        };
        let route = format!("/v1/runs/{}/end", segment(run));
        self.transport.post::<Empty>(&route, &ending).await.map(drop)
    }

    /// Lists receipts, oldest first, without claiming them.
    pub async fn receipts(&self, query: &ReceiptQuery) -> Result<ReceiptPage> {
        self.transport.send(Method::GET, &with_query("/v1/events", query)?).await
    }

    /// One receipt, with its state.
    pub async fn receipt(&self, id: &str) -> Result<Receipt> {
        self.transport.send(Method::GET, &receipt_route(id)).await
    }

    /// Makes a receipt pending now, whatever its state.
    pub async fn replay(&self, id: &str) -> Result<()> {
        self.transport.send::<Moved>(Method::POST, &(receipt_route(id) + "/replay")).await.map(drop)
    }

    /// Settles a receipt without delivering it.
    pub async fn discard(&self, id: &str) -> Result<()> {
        let route = receipt_route(id) + "/discard";
        self.transport.send::<Moved>(Method::POST, &route).await.map(drop)
    }

    /// The deliveries that providers have sent to the host's webhooks.
    pub fn webhooks(&self) -> Webhooks {
        Webhooks(self.transport.clone())
    }

    /// Deletes the checkpoint that an error has named, so that its poll or webhook starts again.
    pub async fn delete_checkpoint(&self, name: &str) -> Result<()> {
        let route = format!("/v1/checkpoints/{}", segment(name));
        self.transport.send::<Empty>(Method::DELETE, &route).await.map(drop)
    }

    /// Creates a listen, which lasts through restarts of the host. Fails if a different listen has
    /// its name; [`Listen::put`] replaces that.
    pub async fn create_listen(&self, request: &ListenRequest) -> Result<CreatedListen> {
        self.transport.post("/v1/listens", request).await
    }

    /// A page of the listens that applications have created.
    pub async fn listens(&self, query: &ListenQuery) -> Result<ListenPage> {
        self.transport.send(Method::GET, &with_query("/v1/listens", query)?).await
    }

    /// A page of the host's recent calls.
    pub async fn calls(&self, query: &CallsQuery) -> Result<CallPage> {
        self.transport.send(Method::GET, &with_query("/v1/calls", query)?).await
    }

    /// One recent call, with its params and result if they were captured.
    pub async fn recent_call(&self, id: &str) -> Result<CallRecord> {
        self.transport.send(Method::GET, &format!("/v1/calls/{}", segment(id))).await
    }

    /// A page of the awaits, pending or ended.
    pub async fn awaits(&self, query: &AwaitsQuery) -> Result<AwaitPage> {
        self.transport.send(Method::GET, &with_query("/v1/awaits", query)?).await
    }

    /// Begins an await, which lasts through restarts of the host. The await may end at once.
    pub async fn create_await(&self, request: &AwaitRequest) -> Result<Await> {
        self.transport.post("/v1/awaits", request).await
    }

    /// An await, as soon as it has ended or `wait` (at most a minute) has passed.
    pub async fn get_await(&self, id: &str, wait: Duration) -> Result<Await> {
        self.transport.send(Method::GET, &with_query(&await_route(id), &AwaitQuery { wait })?).await
    }

    /// An await, once it has ended. The wait goes on while the host is away.
    pub async fn wait_for_await(&self, id: &str) -> Result<Await> {
        loop {
            let found = through_outages(LONG_POLL, || self.get_await(id, LONG_POLL)).await?;
            if found.status != AwaitState::Pending {
                return Ok(found);
            }
        }
    }

    /// Cancels an await. An await that has ended stays as it is.
    pub async fn cancel_await(&self, id: &str) -> Result<Await> {
        self.transport.send(Method::DELETE, &await_route(id)).await
    }

    /// The host and its modules, as they are now.
    pub async fn status(&self) -> Result<Status> {
        within(QUICK_TIMEOUT, self.transport.send(Method::GET, "/v1/modules")).await
    }

    /// Recent output of the modules, and the host's own log.
    pub async fn logs(&self, query: &LogQuery) -> Result<LogPage> {
        let route = with_query("/v1/logs", query)?;
        within(query.wait.saturating_add(QUICK_TIMEOUT), self.transport.send(Method::GET, &route))
            .await
    }

    /// Starts a module and the modules in its `after`. Returns when the module is ready.
    pub async fn start(&self, module: &str) -> Result<ModuleStatus> {
        self.transport.send(Method::POST, &(module_route(module) + "/start")).await
    }

    /// Lets a module finish its calls, and stops it. Returns when its processes are gone.
    pub async fn stop(&self, module: &str) -> Result<ModuleStatus> {
        self.transport.send(Method::POST, &(module_route(module) + "/stop")).await
    }

    /// Replaces a module's processes without losing a call. On an error the old ones serve on,
    /// unless the module has `overlap: false`.
    pub async fn restart(&self, module: &str) -> Result<ModuleStatus> {
        self.transport.send(Method::POST, &(module_route(module) + "/restart")).await
    }

    /// Ends the pauses that a module has asked for with `retryAfter`, and returns their number.
    pub async fn unthrottle(&self, module: &str) -> Result<u64> {
        let route = module_route(module) + "/throttles";
        Ok(self.transport.send::<Cleared>(Method::DELETE, &route).await?.cleared)
    }

    /// Applies the project's files. If they have a problem, the reload is refused with status 422
    /// and nothing changes.
    pub async fn reload(&self) -> Result<Reloaded> {
        self.transport.send(Method::POST, "/v1/reload").await
    }

    #[doc(hidden)]
    pub async fn begin_upgrade(&self, timeout: Duration) -> Result<Upgrade> {
        let route = with_query("/v1/upgrade", &UpgradeQuery { timeout })?;
        self.transport.send(Method::POST, &route).await
    }

    #[doc(hidden)]
    pub async fn last_upgrade(&self) -> Result<Upgrade> {
        self.transport.send(Method::GET, "/v1/upgrade").await
    }

    /// Creates a scoped token, which [`new`](Self::new) takes in place of the API token.
    ///
    /// ```no_run
    /// # async fn example(lf: lf_client::Client) -> Result<(), lf_client::Error> {
    /// let mut request = lf_client::TokenRequest::new("reports");
    /// request.scope.modules.push("acme_crm".into());
    /// request.scope.read_only = true;
    /// let token = lf.create_token(&request).await?.token;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn create_token(&self, request: &TokenRequest) -> Result<CreatedToken> {
        self.transport.post("/v1/tokens", request).await
    }

    /// The scoped tokens, in order of name and without their secrets.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        Ok(self.transport.send::<TokenList>(Method::GET, "/v1/tokens").await?.tokens)
    }

    /// Ends a scoped token on every host of the store. An unknown name is refused with status 404.
    pub async fn revoke_token(&self, name: &str) -> Result<()> {
        let route = format!("/v1/tokens/{}", segment(name));
        self.transport.send::<Empty>(Method::DELETE, &route).await.map(drop)
    }

    /// A link that signs a browser in to the dashboard at `url`, for ten minutes.
    #[doc(hidden)]
    pub async fn dashboard_link(&self, url: &str, once: bool) -> Result<String> {
        let IssuedTicket { ticket, .. } =
            self.transport.post("/v1/tickets", &TicketRequest { once }).await?;
        Ok(format!("{}/#ticket={ticket}", url.trim_end_matches('/')))
    }

    /// Asks the host to finish its calls, stop its modules and exit. Does not wait for the exit.
    pub async fn shut_down(&self) -> Result<()> {
        within(QUICK_TIMEOUT, self.transport.send::<Empty>(Method::POST, "/v1/shutdown"))
            .await
            .map(drop)
    }

    #[doc(hidden)]
    pub async fn install_form(&self, module: &str) -> Result<InstallForm> {
        self.transport.send(Method::GET, &(module_route(module) + "/install")).await
    }

    #[doc(hidden)]
    pub async fn probe(&self, module: &str, request: &InstallRequest) -> Result<InstallForm> {
        self.transport.post(&(module_route(module) + "/install/probe"), request).await
    }

    #[doc(hidden)]
    pub async fn connect(&self, module: &str, request: &InstallRequest) -> Result<Connected> {
        self.transport.send_json(Method::PATCH, &(module_route(module) + "/install"), request).await
    }

    #[doc(hidden)]
    pub async fn credential_form(
        &self,
        module: &str,
        choice: &CredentialQuery,
    ) -> Result<CredentialForm> {
        let route = with_query(&(module_route(module) + "/credential"), choice)?;
        self.transport.send(Method::GET, &route).await
    }

    /// Every connection, without its values.
    pub async fn connections(&self) -> Result<Connections> {
        self.transport.send(Method::GET, "/v1/credentials").await
    }

    /// Adds or replaces the connection named `entry`.
    pub async fn add_connection(&self, entry: &str, new: &NewConnection) -> Result<Connection> {
        self.transport.send_json(Method::PUT, &entry_route(entry), new).await
    }

    #[doc(hidden)]
    pub async fn amend_connection(
        &self,
        entry: &str,
        update: &ConnectionUpdate,
    ) -> Result<Connection> {
        self.transport.send_json(Method::PATCH, &entry_route(entry), update).await
    }

    /// Deletes a connection from the store. Its provider is not told.
    pub async fn delete_connection(&self, entry: &str) -> Result<Deleted> {
        self.transport.send(Method::DELETE, &entry_route(entry)).await
    }

    #[doc(hidden)]
    pub async fn begin_sign_in(&self, request: &SignInRequest) -> Result<SignIn> {
        self.transport.post("/v1/sign-ins", request).await
    }

    #[doc(hidden)]
    pub async fn finish_sign_in(&self, id: &str, query: &str) -> Result<Connection> {
        let redirect = Redirect { query: query.into() };
        self.transport.post(&format!("/v1/sign-ins/{}", segment(id)), &redirect).await
    }
}

fn receipt_route(id: &str) -> String {
    format!("/v1/events/{}", segment(id))
}

fn await_route(id: &str) -> String {
    format!("/v1/awaits/{}", segment(id))
}

fn entry_route(entry: &str) -> String {
    format!("/v1/credentials/{}", segment(entry))
}
