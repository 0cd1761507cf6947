//! One request to the provider. It follows no redirect and uses no proxy, so the key reaches the
//! configured server and no other.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use lf_kit::{Error, Result};
use rustls::{ClientConfig, RootCertStore};

const LARGEST_MIB: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A handler outlives its caller, so only this ends a request to a silent server.
const TIMEOUT: Duration = Duration::from_secs(600);
/// Below the 5 s of common servers, so that none closes a connection under a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Client(
    hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
);

impl Client {
    pub fn new() -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds with only a C compiler"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        Ok(Self(
            hyper_util::client::legacy::Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .build(connector.enable_http1().wrap_connector(tcp)),
        ))
    }

    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Bytes>> {
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let failed = |why: String| Error::failed(format!("no answer from {server}: {why}"));
        let exchange = async {
            let response = self.0.request(request).await.map_err(|why| failed(causes(&why)))?;
            let (head, body) = response.into_parts();
            match Limited::new(body, LARGEST_MIB << 20).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(why) if why.is::<LengthLimitError>() => {
                    let problem = format!("the answer from {server} is over {LARGEST_MIB} MiB");
                    Err(Error::failed(problem).retryable(false))
                }
                Err(why) => Err(failed(causes(&*why))),
            }
        };
        let late = |_| failed(format!("it took over {} s", TIMEOUT.as_secs()));
        tokio::time::timeout(TIMEOUT, exchange).await.map_err(late)?
    }
}

fn causes(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {}", causes(cause)),
        None => error.to_string(),
    }
}
