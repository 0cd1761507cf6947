//! In-process mocks of the host's peers: an application, and the module `shop`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::{Project, wait_for};

/// The secret that `shop` and the host share.
pub const SECRET: &str = "the-secret-of-the-shop";

/// Holds threads until it is opened.
#[derive(Clone, Default)]
pub struct Gate(Arc<OnceLock<()>>);

impl Gate {
    pub fn open(&self) {
        let _ = self.0.set(());
    }

    pub fn is_open(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn wait(&self) {
        self.0.wait();
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The body as it came, which need not be text.
    pub bytes: Vec<u8>,
    pub arrived: Instant,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// `None` once the other side has closed the connection.
    fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            reader.read_until(b'\n', &mut head).ok().filter(|&count| count > 0)?;
        }
        let mut slots = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Request::new(&mut slots);
        parsed.parse(&head).unwrap();
        let headers: BTreeMap<_, _> = (parsed.headers.iter())
            .map(|h| (h.name.to_lowercase(), String::from_utf8_lossy(h.value).into_owned()))
            .collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        let mut bytes = Vec::new();
        reader.take(length).read_to_end(&mut bytes).ok().filter(|&n| n as u64 == length)?;
        let body = String::from_utf8_lossy(&bytes).into();
        Some(Self { target: parsed.path?.into(), headers, body, bytes, arrived: Instant::now() })
    }
}

/// A whole response. `headers` are lines, each with its end.
pub fn response(status: u16, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status} Mock\r\n{headers}content-length: {}\r\n\r\n{body}", body.len())
}

/// A loopback server with a thread for each connection, so that an answer may be held back.
pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn new(answer: impl Fn(&Request) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::<Mutex<Vec<Request>>>::default();
        let journal = Arc::clone(&seen);
        let serve = Arc::new(move |stream: TcpStream| {
            let mut reader = BufReader::new(&stream);
            while let Some(request) = Request::read(&mut reader) {
                journal.lock().unwrap().push(request.clone());
                let _ = (&stream).write_all(answer(&request).as_bytes());
                if request.headers.get("connection").is_some_and(|value| value == "close") {
                    break;
                }
            }
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = Arc::clone(&serve);
                thread::spawn(move || serve(stream));
            }
        });
        Self { url, seen }
    }

    /// A server that answers everything with this status.
    pub fn answering(status: u16) -> Self {
        Self::new(move |_| response(status, "", ""))
    }

    pub fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }

    /// Waits for at least `count` requests.
    #[track_caller]
    pub fn receives(&self, count: usize) -> Vec<Request> {
        wait_for(&format!("{count} requests come"), || {
            Some(self.seen()).filter(|seen| seen.len() >= count)
        })
    }
}

/// A successful answer. A string is JSON text already.
pub fn ok(result: impl ToString) -> String {
    format!(r#"{{"ok":true,"result":{}}}"#, result.to_string())
}

pub fn failure(message: &str, retryable: bool) -> String {
    let error = json!({"code": "upstream", "message": message, "retryable": retryable});
    json!({"ok": false, "error": error}).to_string()
}

/// Takes a call's params, and how many calls of its method came before it.
type Handler = Arc<dyn Fn(&Value, usize) -> String + Send + Sync>;

/// The remote module `shop`. A method with no handler answers `[]`.
pub struct Shop {
    server: Server,
    handlers: Arc<Mutex<BTreeMap<String, Handler>>>,
    calls: Arc<Mutex<BTreeMap<String, Vec<Value>>>>,
}

impl Shop {
    /// With these keys in its manifest.
    pub fn new(manifest: Value) -> Self {
        let handlers = Arc::<Mutex<BTreeMap<String, Handler>>>::default();
        let calls = Arc::<Mutex<BTreeMap<String, Vec<Value>>>>::default();
        let (taught, journal) = (Arc::clone(&handlers), Arc::clone(&calls));
        let server = Server::new(move |request| {
            let envelope = request.json();
            let (method, params) = (envelope["method"].as_str().unwrap(), &envelope["params"]);
            let handler = taught.lock().unwrap().get(method).cloned();
            let earlier = {
                let mut journal = journal.lock().unwrap();
                let calls = journal.entry(method.into()).or_default();
                calls.push(params.clone());
                calls.len() - 1
            };
            let answer = handler.map_or_else(|| ok("[]"), |handler| handler(params, earlier));
            response(200, "content-type: application/json\r\n", &answer)
        });
        let shop = Self { server, handlers, calls };
        shop.declare(manifest);
        shop
    }

    pub fn declare(&self, mut manifest: Value) {
        (manifest["protocolVersion"], manifest["adapterType"]) = (2.into(), "shop".into());
        self.on("manifest", move |_, _| ok(&manifest));
    }

    pub fn plain() -> Self {
        Self::new(json!({}))
    }

    pub fn on(
        &self,
        method: &str,
        handler: impl Fn(&Value, usize) -> String + Send + Sync + 'static,
    ) {
        self.handlers.lock().unwrap().insert(method.into(), Arc::new(handler));
    }

    /// A project with this module, and these keys in its `lf.yaml`.
    pub fn project(&self, yaml: &str) -> Project {
        let keys = format!("url: {}\nauth: {{kind: bearer, field: token}}", self.server.url);
        let project = Project::new().config(yaml).module("shop", &keys);
        project.secrets(&format!("shop: {{module: shop, token: {SECRET}}}"))
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The params of each call of `method` so far.
    pub fn calls(&self, method: &str) -> Vec<Value> {
        self.calls.lock().unwrap().get(method).cloned().unwrap_or_default()
    }

    /// Waits for at least `count` calls of `method`.
    #[track_caller]
    pub fn is_asked(&self, method: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("`{method}` is asked {count} times"), || {
            Some(self.calls(method)).filter(|calls| calls.len() >= count)
        })
    }

    /// Every request so far, as it came.
    pub fn requests(&self) -> Vec<Request> {
        self.server.seen()
    }
}
