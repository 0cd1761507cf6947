//! The protocol's side of the tools, over Streamable HTTP.
//!
//! Every answer is one JSON body. With no session and no stream, a request to `/mcp` drains like
//! any other, and the next one may go to another host or to the next binary.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body_util::Full;
use http_body_util::combinators::BoxBody;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::tools::Tools;

/// Answers one POST. The host has checked its `Origin`, its token and its size.
pub fn answer(
    tools: Tools,
    request: Request<Bytes>,
) -> BoxFuture<'static, Response<BoxBody<Bytes, Infallible>>> {
    // A page that has rebound its own name to this address sends an `Origin`, and has no token. So
    // `Host` may be any name that a proxy or a client knows the host by.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(usize::MAX)
        .disable_allowed_hosts();
    let server = Server(Arc::new(tools));
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
    Box::pin(async move { service.handle(request.map(Full::new)).await })
}

#[derive(Clone)]
struct Server(Arc<Tools>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("lf", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.0.instructions())
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if request.is_some_and(|request| request.cursor.is_some()) {
            return Err(ErrorData::invalid_params("the list of tools has only one page", None));
        }
        Ok(ListToolsResult::with_all_items(self.0.list().await))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // As with any caller who leaves, a call that waits is withdrawn, and one that was sent runs on.
        let call = Box::pin(self.0.call(&request.name, request.arguments.unwrap_or_default()));
        let answer = context.ct.run_until_cancelled(call).await;
        let answer = answer.ok_or_else(|| ErrorData::internal_error("cancelled", None))?;
        let answer = answer.map_err(|unknown| ErrorData::invalid_params(unknown, None))?;
        let content = answer.texts.into_iter().map(ContentBlock::text).collect();
        let result = if answer.is_error { CallToolResult::error } else { CallToolResult::success };
        Ok(result(content).into())
    }
}
