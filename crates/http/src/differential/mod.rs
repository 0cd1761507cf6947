//! Holds the lean client and server equal to hyper, for the property tests and the fuzzer.
//!
//! Each comparison gives the same bytes, in the same pieces, to hyper alone and to the lean code with
//! hyper behind it. It panics if the two differ, and returns how many messages the lean code took.

#[cfg(test)]
mod properties;
mod script;

use std::convert::Infallible;
use std::future::poll_fn;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};

use self::script::Script;
use crate::connection::Connection;
use crate::lean::{self, Buffered, RequestHead, Responder};
use crate::reply::{Allowance, ExchangeError, Request};

const ALLOWANCE: Allowance = Allowance { limit: 1 << 17, share: None };
const NEXT_RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nnext";

/// A request's path, query, credentials and body. The body is `None` if it could not be read.
type Seen = (String, String, Option<Vec<u8>>, Option<Bytes>);

/// Serves the requests in `input`, which arrives in pieces of these `sizes`.
pub fn compare_servers(input: &[u8], sizes: &[u8]) -> usize {
    let (by_hyper, by_lean) = (Mutex::default(), Mutex::<Vec<Seen>>::default());
    let [to_hyper, to_lean] = [(); 2].map(|()| Script::client(input, sizes));
    let mut taken = 0;
    block_on(async {
        serve_with_hyper(to_hyper.clone(), &by_hyper).await;
        let (mut stream, mut responder) = (Buffered::new(to_lean.clone()), Responder::default());
        while let Ok(true) = poll_fn(|context| stream.poll_message(context)).await {
            let describe = |head: &RequestHead<'_>| {
                let credentials = head.values("authorization").next().map(Vec::from);
                Some((head.path.to_owned(), head.query.to_owned(), credentials))
            };
            let Some(((path, query, credentials), body)) = stream.read_request(describe).await
            else {
                return serve_with_hyper(stream.hand_over(), &by_lean).await;
            };
            assert!(
                responder.respond(&mut stream, StatusCode::OK, None, &body, false).await.is_ok()
            );
            by_lean.lock().push((path, query, credentials, Some(body)));
            taken += 1;
        }
    });
    assert_eq!(*by_lean.lock(), *by_hyper.lock());
    assert_eq!(comparable(&to_lean.written()), comparable(&to_hyper.written()));
    taken
}

/// Answers each request with its own body.
async fn serve_with_hyper(stream: impl AsyncRead + AsyncWrite + Unpin, seen: &Mutex<Vec<Seen>>) {
    let echo = service_fn(async |request: http::Request<Incoming>| {
        let (head, body) = request.into_parts();
        let body = body.collect().await.ok().map(|body| body.to_bytes());
        let credentials = head.headers.get("authorization").map(|value| value.as_bytes().into());
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        seen.lock().push((path.into(), query.into(), credentials, body.clone()));
        let mut response = http::Response::new(Full::new(body.unwrap_or_default()));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok::<_, Infallible>(response)
    });
    let mut http = http1::Builder::new();
    let _ = http.half_close(true).serve_connection(TokioIo::new(stream), echo).await;
}

/// Leaves out the dates, and hyper's refusal of a last head. Whether hyper refuses a head that never
/// ends, or only closes, depends on how much of it the first read holds.
fn comparable(responses: &[u8]) -> String {
    let text = responses.escape_ascii().to_string();
    let accepted = text.split("HTTP/1.1 4").next().unwrap_or_default();
    accepted
        .split("\\r\\n")
        .filter(|line| !line.starts_with("date: "))
        .collect::<Vec<_>>()
        .join("|")
}

/// Sends a call, and reads `response` in pieces of these `sizes`. If the connection then seems fit
/// for another call, it makes one.
pub fn compare_clients(response: &[u8], sizes: &[u8], then_closes: bool) -> usize {
    let headers = HeaderMap::from_iter([(HOST, HeaderValue::from_static("localhost"))]);
    let run = async |is_lean: bool| {
        let server = Script::server(response, sizes, (!then_closes).then_some(NEXT_RESPONSE));
        let mut connection = Connection::new(Box::new(server.clone()), None);
        let (mut outcomes, mut taken) = (Vec::new(), 0);
        for _ in 0..2 {
            let reply = if is_lean && connection.is_lean() {
                connection
                    .post(lean::request_head("/", &headers), [b"a", b"b", b"c"], ALLOWANCE)
                    .await
            } else {
                let mut request = Request::new("abc".into());
                (*request.method_mut(), *request.headers_mut()) = (Method::POST, headers.clone());
                connection.exchange(request, ALLOWANCE).await
            };
            let is_answered = reply.is_ok();
            taken += usize::from(is_answered && connection.is_lean());
            outcomes.push(match reply {
                Ok(reply) => Ok((reply.status, reply.body)),
                Err(ExchangeError::Unsent { .. }) => Err("unsent"),
                Err(ExchangeError::Broken(_) | ExchangeError::TooLarge(_)) => Err("no answer"),
            });
            // A script makes its reader wait once before each piece.
            if !is_answered || !(0..4).all(|_| connection.is_usable()) {
                break;
            }
        }
        ((outcomes, server.written().escape_ascii().to_string()), taken)
    };
    let ((by_hyper, _), (by_lean, taken)) = (block_on(run(false)), block_on(run(true)));
    assert_eq!(by_lean, by_hyper);
    taken
}

#[expect(clippy::expect_used)]
fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.expect("a runtime without I/O cannot fail to start").block_on(work)
}
