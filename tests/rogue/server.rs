//! Sockets and HTTP framing, with the quirks of real servers as options.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::Rogue;

#[derive(Clone, Default)]
pub struct Options {
    /// Ignores `MODULE_SOCKET` and answers on a loopback port.
    pub tcp: bool,
    /// Speaks HTTP/1.0 as Python's `http.server` does: one connection at a time, one call on each.
    pub http10: bool,
    pub backlog: Option<i32>,
    /// Closes a connection that has been idle this long.
    pub close_idle: Option<Duration>,
    /// Closes a connection that has been idle this long just as its next request arrives. A client
    /// of a `close_idle` server loses that race now and then; with this option it loses every time.
    pub drop_stale: Option<Duration>,
    /// Expects the bare token in this header, in place of a bearer.
    pub secret_header: Option<String>,
    /// Steps to perform during every call, `manifest` included.
    pub on_call: Vec<String>,
    /// Steps to perform on SIGINT or SIGTERM.
    pub on_term: Vec<String>,
    /// The URL of a module that every request is journaled and forwarded to.
    pub relay: Option<String>,
    /// Complete answers, by method.
    pub answers: BTreeMap<String, String>,
    /// Keys that replace those of the usual manifest.
    pub manifest: Map<String, Value>,
    /// The bound address, as written in a `listening` line.
    pub address: Option<String>,
}

pub struct Request {
    /// Counts the connections that this process has accepted.
    pub connection: u64,
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Rogue {
    /// Starts the server unless it runs already, and gives its address.
    pub fn bind(&'static self) -> Result<String> {
        let mut options = self.options();
        if let Some(address) = &options.address {
            return Ok(address.clone());
        }
        let path = env::var("MODULE_SOCKET").ok().filter(|_| !options.tcp);
        let (domain, local) = match &path {
            Some(path) => (Domain::UNIX, SockAddr::unix(path)?),
            None => (Domain::IPV4, SocketAddr::from(([127, 0, 0, 1], 0)).into()),
        };
        let listener = Socket::new(domain, Type::STREAM, None)?;
        listener.bind(&local)?;
        listener.listen(options.backlog.unwrap_or(1024))?;
        let address = match path {
            Some(path) => format!("unix:{path}"),
            None => listener.local_addr()?.as_socket().context("no port")?.port().to_string(),
        };
        options.address = Some(address.clone());
        thread::spawn(move || self.accept(&listener));
        Ok(address)
    }

    fn accept(&'static self, listener: &Socket) {
        for connection in 0.. {
            let Ok((socket, _)) = listener.accept() else { continue };
            // However the connection ends, the socket only needs closing.
            let serve_connection = move || drop(self.serve_connection(connection, &socket));
            if self.options().http10 {
                serve_connection();
            } else {
                thread::spawn(serve_connection);
            }
        }
    }

    fn serve_connection(&'static self, connection: u64, socket: &Socket) -> Result<()> {
        let options = self.options().clone();
        socket.set_read_timeout(options.close_idle)?;
        let mut reader = BufReader::new(socket);
        loop {
            let idle_since = Instant::now();
            let request = read_request(connection, &mut reader)?;
            let stale = options.drop_stale.is_some_and(|limit| idle_since.elapsed() >= limit);
            ensure!(!stale, "the connection is stale");
            self.answer(&request)?.send(socket, options.http10)?;
            if options.http10 {
                return Ok(());
            }
        }
    }
}

fn read_request(connection: u64, reader: &mut impl BufRead) -> Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        ensure!(reader.read_until(b'\n', &mut head)? > 0, "the connection closed");
    }
    let mut slots = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(&head)?;
    let headers: BTreeMap<_, _> = (parsed.headers.iter())
        .map(|h| (h.name.to_lowercase(), String::from_utf8_lossy(h.value).into_owned()))
        .collect();
    // Many small servers read nothing but a declared length, so the host must declare one.
    let length = headers.get("content-length").context("no content-length")?.parse()?;
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body)?;
    Ok(Request { connection, target: parsed.path.unwrap_or_default().to_owned(), headers, body })
}
