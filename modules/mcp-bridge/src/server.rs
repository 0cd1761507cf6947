//! The requests that the bridge makes of its server.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use lf_kit::Error;
use lf_kit::methods::Fields;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientRequest, DiscoverRequest,
    DiscoverRequestParams, PingRequest, ProtocolVersion, SubscriptionFilter, Tool,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;
use crate::log;

/// The least time between two readings of the tools, however often the server reports a change.
const RELIST_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Server {
    pub peer: Peer<RoleClient>,
    pub call_timeout: Duration,
    /// Cancelled once the server can answer no more.
    pub closed: CancellationToken,
    pub tools_changed: Arc<Notify>,
}

impl Server {
    /// Such as `The MCP server files 1.0, on revision 2025-11-25`.
    pub fn describe(&self) -> String {
        let Some(info) = self.peer.peer_info() else { return "An MCP server".into() };
        let name = info.server_info.as_ref().map(|own| format!(" {} {}", own.name, own.version));
        format!("The MCP server{}, on revision {}", name.unwrap_or_default(), info.protocol_version)
    }

    pub async fn tools(&self) -> Result<Vec<Tool>, Failure> {
        Ok(self.peer.list_all_tools().await?)
    }

    /// Sends the call once. The host gives up after `call_timeout`, and the call is then cancelled.
    pub async fn call(
        self,
        tool: Cow<'static, str>,
        arguments: Fields,
    ) -> lf_kit::Result<CallToolResult> {
        let answer = if self.closed.is_cancelled() {
            Err(Failure::Unreachable("it has exited".into()))
        } else {
            let params = CallToolRequestParams::new(tool).with_arguments(arguments);
            match timeout(self.call_timeout, self.peer.call_tool_once(params)).await {
                Ok(answer) => answer.map_err(Failure::from),
                Err(_) => Err(Failure::TimedOut(self.call_timeout)),
            }
        };
        match answer.map_err(Failure::into_call_error)? {
            CallToolResponse::Complete(result) => Ok(result),
            _ => Err(Error::new(
                "input_required",
                "the tool did not finish: it asks for further input or to be polled, which lf \
                 does not offer",
            )),
        }
    }

    /// Asks for a sign of life.
    pub async fn probe(self) -> lf_kit::Result<()> {
        let request = if self.has_handshake() {
            ClientRequest::PingRequest(PingRequest::default())
        } else {
            ClientRequest::DiscoverRequest(DiscoverRequest::new(DiscoverRequestParams::default()))
        };
        let options = PeerRequestOptions::with_timeout(self.call_timeout);
        let answer = async {
            self.peer.send_request_with_option(request, options).await?.await_response().await
        };
        match answer.await.map_err(Failure::from) {
            Err(failure) if !failure.shows_life() => Err(Error::failed(failure)),
            _ => Ok(()),
        }
    }

    /// Logs how the server's tools come to differ from `served`. A host reads a manifest only when
    /// the module starts, so the plugins stay as they are.
    pub async fn report_changes(&self, served: &[Tool]) -> Infallible {
        let report = async {
            let mut reported = None;
            loop {
                self.tools_changed.notified().await;
                if let Ok(Ok(tools)) = timeout(self.call_timeout, self.tools()).await {
                    let changes = changes(served, &tools);
                    if let Some(changes) = changes.as_ref().filter(|_| changes != reported) {
                        log::line(format_args!(
                            "the MCP server's tools have changed ({changes}); `lf restart` reads them again"
                        ));
                    }
                    reported = changes;
                }
                sleep(RELIST_INTERVAL).await;
            }
        };
        let subscribe = async {
            if let Err(error) = self.subscribe().await {
                log::line(format_args!("changes of tools go unnoticed: {}", Failure::from(error)));
            }
            pending().await
        };
        tokio::select! {
            never = report => never,
            never = subscribe => never,
        }
    }

    /// A server of the current revision reports changes only to a client that asks.
    async fn subscribe(&self) -> Result<(), ServiceError> {
        let tools = self.peer.peer_info().and_then(|info| info.capabilities.tools.clone());
        if self.has_handshake() || tools.and_then(|tools| tools.list_changed) != Some(true) {
            return Ok(());
        }
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        let mut subscription = self.peer.listen(filter).await?;
        while subscription.next().await?.is_some() {
            self.tools_changed.notify_one();
        }
        Ok(())
    }

    fn has_handshake(&self) -> bool {
        let info = self.peer.peer_info();
        info.is_some_and(|info| info.protocol_version <= ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}

/// Such as `added: a, b; removed: c`.
fn changes(old: &[Tool], new: &[Tool]) -> Option<String> {
    let [old_names, new_names] =
        [old, new].map(|tools| BTreeSet::from_iter(tools.iter().map(|tool| &*tool.name)));
    let altered = new.iter().filter(|tool| !old.contains(tool)).map(|tool| &*tool.name);
    let lists = [
        ("added", &new_names - &old_names),
        ("removed", &old_names - &new_names),
        ("altered", altered.filter(|name| old_names.contains(name)).collect()),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let parts = lists.map(|(how, names)| format!("{how}: {}", Vec::from_iter(names).join(", ")));
    Some(Vec::from_iter(parts).join("; ")).filter(|text| !text.is_empty())
}
