//! A closed-loop load on loopback. Every answer is compared with what it should be.

use std::cell::{Cell, RefCell};
use std::io::{Read, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::{JoinSet, LocalSet};

use crate::fixture::TOKEN;
use crate::report::median;

/// Bounds every run, whatever its `Until` is.
const RUN_TIMEOUT: Duration = Duration::from_secs(300);

/// Writes the request with this number into a buffer that holds the previous request.
pub type Requests = Rc<dyn Fn(u64, &mut Vec<u8>)>;

#[derive(Clone)]
pub struct Load {
    pub port: u16,
    pub connections: usize,
    pub requests: Requests,
    pub expected: Rc<Expected>,
}

pub enum Expected {
    /// A success with this body.
    Http(String),
    /// These bytes.
    Raw(&'static [u8]),
}

#[derive(Clone, Copy)]
pub enum Until {
    Elapsed(Duration),
    Count(u64),
}

pub struct Measurement {
    pub count: u64,
    pub per_second: f64,
    pub median_micros: f64,
    pub p99_micros: f64,
    pub max_micros: f64,
}

impl Load {
    /// The same POST again and again.
    pub fn http(port: u16, connections: usize, path: &str, body: &str, expected: String) -> Self {
        let request = post(path, body);
        let requests = Rc::new(move |_, out: &mut Vec<u8>| {
            if out.is_empty() {
                out.extend_from_slice(request.as_bytes());
            }
        });
        Self { port, connections, requests, expected: Expected::Http(expected).into() }
    }

    pub fn run(&self, until: Until) -> Result<Measurement> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (sent, latencies) = (Rc::new(Cell::new(0)), Rc::new(RefCell::new(Vec::new())));
        let start = Instant::now();
        let all = async {
            let mut clients = JoinSet::new();
            for _ in 0..self.connections {
                clients.spawn_local(self.clone().client(
                    until,
                    start,
                    sent.clone(),
                    latencies.clone(),
                ));
            }
            tokio::time::timeout(RUN_TIMEOUT, clients.join_all())
                .await?
                .into_iter()
                .collect::<Result<()>>()
        };
        LocalSet::new().block_on(&runtime, all)?;
        let per_second = sent.get() as f64 / start.elapsed().as_secs_f64();
        let mut latencies = latencies.take();
        let median_micros = median(&mut latencies);
        let p99_micros = latencies[latencies.len() * 99 / 100];
        let max_micros = latencies[latencies.len() - 1];
        Ok(Measurement { count: sent.get(), per_second, median_micros, p99_micros, max_micros })
    }

    async fn client(
        self,
        until: Until,
        start: Instant,
        sent: Rc<Cell<u64>>,
        latencies: Rc<RefCell<Vec<f64>>>,
    ) -> Result<()> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).await?;
        stream.set_nodelay(true)?;
        let (mut request, mut answer) = (Vec::new(), Vec::with_capacity(128 * 1024));
        while match until {
            Until::Elapsed(duration) => start.elapsed() < duration,
            Until::Count(count) => sent.get() < count,
        } {
            (self.requests)(sent.replace(sent.get() + 1), &mut request);
            let asked = Instant::now();
            stream.write_all(&request).await?;
            answer.clear();
            while !self.expected.is_met_by(&answer)? {
                ensure!(stream.read_buf(&mut answer).await? > 0, "the server hung up");
            }
            latencies.borrow_mut().push(asked.elapsed().as_secs_f64() * 1e6);
        }
        Ok(())
    }
}

impl Expected {
    /// False while the answer is incomplete, and an error if it is wrong.
    fn is_met_by(&self, answer: &[u8]) -> Result<bool> {
        let (found, expected) = match self {
            Self::Http(expected) => (body_of(answer)?, expected.as_bytes()),
            Self::Raw(expected) => ((answer.len() >= expected.len()).then_some(answer), *expected),
        };
        ensure!(
            found.is_none_or(|found| found == expected),
            "a wrong answer: {}",
            start_of(answer)
        );
        Ok(found.is_some())
    }
}

pub fn post(path: &str, body: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub fn put(path: &str, body: &str) -> String {
    post(path, body).replacen("POST", "PUT", 1)
}

pub fn envelope(method: &str, params: &str) -> String {
    format!(
        r#"{{"protocolVersion":"2","method":"{method}","cacheScopeId":"<none>","params":{params}}}"#
    )
}

/// One request on a blocking stream. Gives the answer's body.
pub fn exchange(stream: &mut (impl Read + Write), request: &str) -> Result<String> {
    stream.write_all(request.as_bytes())?;
    let (mut answer, mut chunk) = (Vec::new(), [0; 4096]);
    loop {
        if let Some(body) = body_of(&answer)? {
            return Ok(String::from_utf8_lossy(body).into_owned());
        }
        let count = stream.read(&mut chunk)?;
        ensure!(count > 0, "the server hung up");
        answer.extend_from_slice(&chunk[..count]);
    }
}

/// The body of a success, once all of it has come.
fn body_of(answer: &[u8]) -> Result<Option<&[u8]>> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head) = response.parse(answer)? else { return Ok(None) };
    ensure!(matches!(response.code, Some(200 | 202)), "a refusal: {}", start_of(answer));
    Ok(answer.get(head..head + length_in(response.headers)?))
}

pub fn length_in(headers: &[httparse::Header]) -> Result<usize> {
    let length = headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    Ok(str::from_utf8(length.context("a message without a length")?.value)?.parse()?)
}

fn start_of(answer: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&answer[..answer.len().min(600)])
}
