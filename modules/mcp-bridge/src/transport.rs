//! Both transports as one type, so that `rmcp`'s client is compiled once.

use futures_util::{FutureExt, TryFutureExt};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;

use crate::failure::TransportError;
use crate::http_client::Client;
use crate::stdio::Pipes;

pub(crate) enum Transport {
    Stdio(Pipes),
    Http(StreamableHttpClientTransport<Client>),
}

impl rmcp::transport::Transport<RoleClient> for Transport {
    type Error = TransportError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), TransportError>> + Send + 'static {
        match self {
            Self::Stdio(pipes) => pipes.send(&message).map_err(TransportError::Client).boxed(),
            Self::Http(http) => http.send(message).boxed(),
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        match self {
            Self::Stdio(pipes) => pipes.receive().await,
            Self::Http(http) => http.receive().await,
        }
    }

    async fn close(&mut self) -> Result<(), TransportError> {
        match self {
            // The pipes close when they are dropped.
            Self::Stdio(_) => Ok(()),
            Self::Http(http) => http.close().await,
        }
    }
}
