//! A blocking HTTP client that shares no code with the host's, and can send anything.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::crypto::ring;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

use super::WAIT_TIMEOUT;

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// A socket, or a port on loopback.
#[derive(Clone)]
pub enum Endpoint {
    Unix(PathBuf),
    Tcp(u16),
    /// A port, and the only certificate to trust.
    Tls(u16, CertificateDer<'static>),
}

#[derive(Clone)]
pub struct Client {
    pub endpoint: Endpoint,
    pub token: Option<String>,
}

/// A connection whose response is still to be read.
pub struct Pending(pub Box<dyn Stream>);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Endpoint {
    pub fn port(&self) -> u16 {
        match self {
            Self::Tcp(port) | Self::Tls(port, _) => *port,
            Self::Unix(path) => panic!("{} has no port", path.display()),
        }
    }

    pub fn connect(&self) -> Box<dyn Stream> {
        match self {
            Self::Unix(path) => {
                let stream = UnixStream::connect(path).unwrap();
                stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
                Box::new(stream)
            }
            Self::Tcp(port) => {
                let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).unwrap();
                stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
                Box::new(stream)
            }
            Self::Tls(port, certificate) => {
                let mut roots = RootCertStore::empty();
                roots.add(certificate.clone()).unwrap();
                #[allow(
                    deprecated,
                    reason = "ring is the one provider that the host is built with"
                )]
                let provider = ring::default_provider();
                let config = ClientConfig::builder_with_provider(provider.into())
                    .with_safe_default_protocol_versions()
                    .unwrap()
                    .with_root_certificates(roots);
                let config = Arc::new(config.with_no_client_auth());
                let tls = ClientConnection::new(config, Ipv4Addr::LOCALHOST.into()).unwrap();
                Box::new(StreamOwned::new(tls, Self::Tcp(*port).connect()))
            }
        }
    }
}

impl Client {
    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self { endpoint: self.endpoint.clone(), token: token.map(str::to_owned) }
    }

    /// Sends the head of a request. `framing` is the header that says how long its body is.
    pub fn begin(&self, method: &str, target: &str, framing: &str) -> Pending {
        Pending(self.endpoint.connect()).write(self.head(method, target, framing))
    }

    fn head(&self, method: &str, target: &str, framing: &str) -> String {
        let mut head = format!("{method} {target} HTTP/1.1\r\nhost: 127.0.0.1\r\n{framing}\r\n");
        head.extend(self.token.iter().map(|token| format!("authorization: Bearer {token}\r\n")));
        head + "content-type: application/json\r\n\r\n"
    }

    /// Sends a request on a connection that is open already, in one write.
    pub fn send_on(&self, open: Pending, method: &str, target: &str, body: &str) -> Pending {
        open.write(self.head(method, target, &format!("content-length: {}", body.len())) + body)
    }

    /// Calls the rogue `module` once and then until `is_done`, on a connection that it keeps until
    /// an answer says to close it. Each call must succeed. Returns how many there were.
    ///
    /// An odd `caller` starts each connection with a request that moves it from the lean server.
    pub fn keep_calling(&self, module: &str, caller: usize, is_done: impl Fn() -> bool) -> usize {
        let (mut kept, mut calls) = (None, 0);
        while calls == 0 || !is_done() {
            let is_probe = kept.is_none() && caller % 2 == 1;
            let open = kept.take().unwrap_or_else(|| Pending(self.endpoint.connect()));
            let steps = [format!("note={caller}-{calls}"), "pause=5".into()];
            let call = json!({"method": "echo", "params": {"steps": steps}}).to_string();
            let mut open = match is_probe {
                true => self.send_on(open, "GET", "/healthz", ""),
                false => self.send_on(open, "POST", &format!("/v1/modules/{module}"), &call),
            };
            let response = open.next_response().expect(200);
            kept = (!response.headers.contains_key("connection")).then_some(open);
            if !is_probe {
                response.result();
                calls += 1;
            }
        }
        calls
    }

    pub fn send(&self, method: &str, target: &str, body: &str) -> Pending {
        self.begin(method, target, &format!("content-length: {}", body.len())).write(body)
    }

    pub fn request(&self, method: &str, target: &str, body: &str) -> Response {
        self.send(method, target, body).response()
    }

    /// Sends a call through the gateway. `module` may end in a query.
    pub fn start_call(&self, module: &str, method: &str, params: Value) -> Pending {
        let envelope = json!({"method": method, "params": params});
        self.send("POST", &format!("/v1/modules/{module}"), &envelope.to_string())
    }

    pub fn call(&self, module: &str, method: &str, params: Value) -> Response {
        self.start_call(module, method, params).response()
    }

    /// Has a rogue perform `steps` during a call.
    pub fn perform(&self, module: &str, steps: &[&str]) -> Pending {
        self.start_call(module, "echo", json!({"steps": steps}))
    }

    /// Calls a rogue's `inspect`, which describes its process and the request that it received.
    #[track_caller]
    pub fn inspect(&self, module: &str) -> Value {
        self.call(module, "inspect", json!({})).result()
    }
}

impl Pending {
    /// Ignores errors, because a server may refuse and close before it has read everything.
    pub fn write(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let _ = self.0.write_all(bytes.as_ref());
        self
    }

    #[track_caller]
    pub fn response(mut self) -> Response {
        self.next_response()
    }

    /// Leaves the connection open for a request that has not been sent yet.
    #[track_caller]
    pub fn next_response(&mut self) -> Response {
        let mut reader = BufReader::new(&mut self.0);
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            assert!(reader.read_until(b'\n', &mut head).unwrap() > 0, "closed without a response");
        }
        let mut slots = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Response::new(&mut slots);
        parsed.parse(&head).unwrap();
        let headers: BTreeMap<_, _> = (parsed.headers.iter())
            .map(|h| (h.name.to_lowercase(), String::from_utf8_lossy(h.value).into_owned()))
            .collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        let mut body = String::new();
        reader.take(length).read_to_string(&mut body).unwrap();
        Response { status: parsed.code.unwrap(), headers, body }
    }
}

impl Response {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// The result of a call that must have succeeded.
    #[track_caller]
    pub fn result(self) -> Value {
        let mut answer = self.expect(200).json();
        assert_eq!(answer["ok"], true, "{answer}");
        answer["result"].take()
    }

    /// The error of a call that must have failed with `code`.
    #[track_caller]
    pub fn error(self, code: &str) -> Value {
        let mut answer = self.expect(200).json();
        assert!(answer["ok"] == false && answer["error"]["code"] == code, "not {code}: {answer}");
        answer["error"].take()
    }
}
