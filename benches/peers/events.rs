//! Durable events: emitting, delivering, and claiming from a large backlog.
//!
//! `LF_BENCH_RECEIPTS` (1,000,000) is the size of the backlog. Every round's work scales with it.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::fixture::{self, Fixture, ProcessTree, Project, SIGNING_KEY_VARIABLE, TOKEN};
use crate::load::{Load, Until, exchange, length_in, post};
use crate::report::{Contender, compare, median};

const ROUNDS: usize = 5;
const EMIT: &str = "/api/public/adapter/m0/emit";
const EVENT: &str = r#"{"payload":{"id":"company-3","Name":"Larch Bio","Stage":"Seed"},"externalId":"company-3","eventType":"company.created","changeType":"create","recordType":"Company"}"#;

pub fn all(fixture: &Fixture) -> Result<()> {
    let backlog = env::var("LF_BENCH_RECEIPTS").map_or(Ok(1_000_000), |text| text.parse());
    let backlog = backlog.ok().filter(|&count: &u64| count >= 10_000);
    let backlog = backlog.context("LF_BENCH_RECEIPTS must be a number, at least 10000")?;
    let turn = backlog / 10_000 * 200;
    emit_rate(fixture, turn)?;
    delivery_rate(fixture, turn)?;
    claim_latency(fixture, backlog)
}

fn emit_rate(fixture: &Fixture, events: u64) -> Result<()> {
    let mut contenders: Vec<Contender<2>> = Vec::new();
    for (name, clients, batch) in [("1 each, 64 clients", 64, 1), ("100 each, 8 clients", 8, 100)] {
        let host = Host::start(fixture, "")?;
        let turn = move || {
            let measured = host.emits(clients, batch).run(Until::Count(events / batch))?;
            Ok([measured.per_second * batch as f64, measured.median_micros])
        };
        contenders.push((name, Box::new(turn)));
    }
    compare("Durable events in, by emit", ["events a second", "p50, µs"], ROUNDS, contenders)
}

fn delivery_rate(fixture: &Fixture, events: u64) -> Result<()> {
    let pulled = Host::start(fixture, "")?;
    let pull = move || {
        pulled.fill(events)?;
        Ok([pulled.pull(events)?])
    };
    let mut contenders: Vec<Contender<1>> = vec![("claimed and acked by 100", Box::new(pull))];

    for (name, concurrency) in [("posted, 8 at once", 8), ("posted, 64 at once", 64)] {
        let (port, received) = receiver()?;
        let fire =
            format!("{{url: 'http://127.0.0.1:{port}/', secretEnv: {SIGNING_KEY_VARIABLE}}}");
        let host = Host::start(fixture, &format!("concurrency: {concurrency}, fire: {fire}"))?;
        // Posts start with the first emit, so the time includes taking the events in.
        let turn = move || {
            let start = Instant::now();
            host.fill(events)?;
            host.wait_until_drained()?;
            let count = received.swap(0, Ordering::Relaxed);
            ensure!(count == events, "{count} posts came for {events} events");
            Ok([events as f64 / start.elapsed().as_secs_f64()])
        };
        contenders.push((name, Box::new(turn)));
    }
    compare("Durable events out", ["events a second"], ROUNDS, contenders)
}

fn claim_latency(fixture: &Fixture, backlog: u64) -> Result<()> {
    let sizes = [backlog, 1000].map(|size| (size.to_string(), size));
    let mut contenders: Vec<Contender<2>> = Vec::new();
    for (name, size) in &sizes {
        let host = Host::start(fixture, "")?;
        host.fill(*size)?;
        let turn = move || {
            // Naming only its fields would drop the project's folder.
            let host = &host;
            let (mut stream, mut micros) = (fixture::connect(host.port)?, Vec::new());
            for _ in 0..(backlog / 5000).max(10) {
                micros.push(claim_and_ack(&mut stream, 10)?.as_secs_f64() * 1e6);
                exchange(&mut stream, &post(EMIT, &batch_of(10)))?;
            }
            Ok([median(&mut micros), host.lf.own_memory()])
        };
        contenders.push((name, Box::new(turn)));
    }
    let measures = ["a claim of 10, p50, µs", "own memory (PSS), MiB"];
    compare("Receipts waiting", measures, ROUNDS, contenders)
}

/// A host with one module, and one listen that takes all its events.
pub struct Host {
    lf: ProcessTree,
    pub port: u16,
    _project: Project,
}

impl Host {
    /// `keys` are further keys of the listen.
    fn start(fixture: &Fixture, keys: &str) -> Result<Self> {
        let project = Project::with(&format!("listens: {{all: {{module: m0, {keys}}}}}"))?;
        Self::of(fixture, fixture::LF.as_ref(), project, "")
    }

    /// `program` is the `lf` to run, `project` has the listen, and `env` is for the module.
    pub fn of(fixture: &Fixture, program: &OsStr, project: Project, env: &str) -> Result<Self> {
        let command = format!("command: [{}, m0]", fixture.module.display());
        project.add("m0", &format!("{command}\nenv: {{MODULE_TOKEN: '{TOKEN}', {env}}}"))?;
        let (lf, port) = project.up_with(program)?;
        Ok(Self { lf, port, _project: project })
    }

    /// Claims and acks by the hundred, and gives the rate.
    pub fn pull(&self, events: u64) -> Result<f64> {
        let (mut stream, start) = (fixture::connect(self.port)?, Instant::now());
        for _ in 0..events / 100 {
            claim_and_ack(&mut stream, 100)?;
        }
        Ok(events as f64 / start.elapsed().as_secs_f64())
    }

    pub fn emits(&self, clients: usize, batch: u64) -> Load {
        Load::http(self.port, clients, EMIT, &batch_of(batch), format!(r#"{{"accepted":{batch}}}"#))
    }

    /// `events` is a multiple of 100.
    fn fill(&self, events: u64) -> Result<()> {
        self.emits(8, 100).run(Until::Count(events / 100)).map(drop)
    }

    /// Returns when every receipt is settled on disk.
    fn wait_until_drained(&self) -> Result<()> {
        let request = post("/v1/events?state=pending&limit=1", "").replacen("POST", "GET", 1);
        let mut stream = fixture::connect(self.port)?;
        fixture::eventually(|| {
            thread::sleep(Duration::from_millis(5));
            let page: Page = serde_json::from_str(&exchange(&mut stream, &request)?)?;
            ensure!(page.receipts.is_empty(), "receipts are still pending");
            Ok(())
        })
    }
}

#[derive(Deserialize)]
struct Page {
    receipts: Vec<Receipt>,
}

#[derive(Deserialize)]
struct Receipt {
    claim: Option<String>,
}

fn batch_of(count: u64) -> String {
    format!(r#"{{"events":[{}]}}"#, vec![EVENT; count as usize].join(","))
}

/// Gives the time that the claim took.
fn claim_and_ack(stream: &mut TcpStream, count: u64) -> Result<Duration> {
    let asked = Instant::now();
    let page = exchange(stream, &post("/v1/listens/all/claim", &format!(r#"{{"max":{count}}}"#)))?;
    let took = asked.elapsed();
    let page: Page = serde_json::from_str(&page)?;
    let claims = Vec::from_iter(page.receipts.into_iter().map(|receipt| receipt.claim));
    let ack = post("/v1/listens/all/ack", &json!({"claims": claims}).to_string());
    let settled = exchange(stream, &ack)?;
    ensure!(settled == format!(r#"{{"settled":{count}}}"#), "a wrong answer: {settled}");
    Ok(took)
}

/// Starts an application that accepts every post. Returns its port and its count of posts.
fn receiver() -> Result<(u16, Arc<AtomicU64>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (port, received) = (listener.local_addr()?.port(), Arc::<AtomicU64>::default());
    let counter = Arc::clone(&received);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let counter = Arc::clone(&counter);
            thread::spawn(move || receive(&stream, &counter));
        }
    });
    Ok((port, received))
}

fn receive(mut stream: &TcpStream, received: &AtomicU64) -> Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            ensure!(reader.read_until(b'\n', &mut head)? > 0, "the host hung up");
        }
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head)?;
        reader.read_exact(&mut vec![0; length_in(request.headers)?])?;
        received.fetch_add(1, Ordering::Relaxed);
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?;
    }
}
