//! Serves a fake on loopback, for an HTTP client that the kit does not control.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::activity::SentRequest;
use crate::Result;

/// Gives the base URL. The server's tasks end with the runtime.
pub(super) async fn serve(
    answer: impl Fn(SentRequest) -> Response<Vec<u8>> + Send + Sync + 'static,
) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let answer = Arc::new(answer);
    let respond = service_fn(move |request| {
        let answer = Arc::clone(&answer);
        async move { read(request).await.map(|request| answer(request).map(Full::<Bytes>::from)) }
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = TokioIo::new(stream);
            tokio::spawn(http1::Builder::new().serve_connection(stream, respond.clone()));
        }
    });
    Ok(url)
}

async fn read(request: Request<Incoming>) -> hyper::Result<SentRequest> {
    let (head, body) = request.into_parts();
    Ok(SentRequest {
        method: head.method.to_string(),
        path: head.uri.to_string(),
        headers: head.headers,
        body: body.collect().await?.to_bytes().into(),
    })
}
