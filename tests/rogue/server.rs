//! Sockets and HTTP framing, with the habits of real servers as options.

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
pub struct Manners {
    /// Ignores `MODULE_SOCKET` and answers on a loopback port.
    pub tcp: bool,
    /// Speaks HTTP/1.0 as Python's `http.server` does: one connection at a time, one call on each.
    pub http10: bool,
    pub backlog: Option<i32>,
    /// Closes a connection that has been idle this long.
    pub close_idle: Option<Duration>,
    /// Closes a connection that has been idle this long just as its next request arrives: the
    /// race that a client of a `close_idle` server loses now and then, lost every time.
    pub drop_stale: Option<Duration>,
    /// Expects the bare token in this header, in place of a bearer.
    pub secret_header: Option<String>,
    /// Steps to perform during every call, `manifest` included.
    pub on_call: Vec<String>,
    /// Steps to perform when it is asked to exit.
    pub on_term: Vec<String>,
    /// The URL of a module that answers in its place, while it journals what is asked.
    pub relay: Option<String>,
    /// Whole answers, by the method that gets them.
    pub answers: BTreeMap<String, String>,
    /// Keys that replace those of the usual manifest.
    pub manifest: Map<String, Value>,
    /// Where it answers once bound, as a `listening` line spells it.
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
        let mut manners = self.manners();
        if let Some(address) = &manners.address {
            return Ok(address.clone());
        }
        let path = env::var("MODULE_SOCKET").ok().filter(|_| !manners.tcp);
        let (domain, local) = match &path {
            Some(path) => (Domain::UNIX, SockAddr::unix(path)?),
            None => (Domain::IPV4, SocketAddr::from(([127, 0, 0, 1], 0)).into()),
        };
        let listener = Socket::new(domain, Type::STREAM, None)?;
        listener.bind(&local)?;
        listener.listen(manners.backlog.unwrap_or(1024))?;
        let address = match path {
            Some(path) => format!("unix:{path}"),
            None => listener.local_addr()?.as_socket().context("no port")?.port().to_string(),
        };
        manners.address = Some(address.clone());
        thread::spawn(move || self.accept(&listener));
        Ok(address)
    }

    fn accept(&'static self, listener: &Socket) {
        for connection in 0.. {
            let Ok((socket, _)) = listener.accept() else { continue };
            // However a conversation ends, all that is left to do is to close its socket.
            let converse = move || drop(self.converse(connection, &socket));
            if self.manners().http10 {
                converse();
            } else {
                thread::spawn(converse);
            }
        }
    }

    fn converse(&'static self, connection: u64, socket: &Socket) -> Result<()> {
        let manners = self.manners().clone();
        socket.set_read_timeout(manners.close_idle)?;
        let mut reader = BufReader::new(socket);
        loop {
            let idle_since = Instant::now();
            let request = read_request(connection, &mut reader)?;
            let stale = manners.drop_stale.is_some_and(|limit| idle_since.elapsed() >= limit);
            ensure!(!stale, "the connection is stale");
            self.answer(&request)?.send(socket, manners.http10)?;
            if manners.http10 {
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
