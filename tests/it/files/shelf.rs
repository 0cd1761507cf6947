//! A module in the test's own process, which keeps files in its records and serves them.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex};
use std::thread;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::harness::{Project, WAIT_TIMEOUT};

pub type Headers = BTreeMap<String, String>;
type Handler = Arc<dyn Fn(&mut dyn Write) -> io::Result<()> + Send + Sync>;

#[derive(Default)]
pub struct Shelf {
    /// The module's URL, without a path.
    pub origin: String,
    name: &'static str,
    files: Mutex<BTreeMap<String, Handler>>,
    /// The headers of each GET.
    pub gets: Mutex<Vec<Headers>>,
    /// The params of each write and plugin call.
    pub given: Mutex<Vec<Value>>,
    pub connections: Mutex<usize>,
}

impl Shelf {
    pub fn on_port(name: &'static str) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        Self::start(name, origin, move || listener.accept().unwrap().0)
    }

    pub fn on_socket(name: &'static str, project: &Project) -> Arc<Self> {
        let path = project.home().join(name);
        let listener = UnixListener::bind(&path).unwrap();
        let socket = utf8_percent_encode(path.to_str().unwrap(), NON_ALPHANUMERIC);
        Self::start(name, format!("http+unix://{socket}"), move || listener.accept().unwrap().0)
    }

    fn start<S: Read + Write + Send + 'static>(
        name: &'static str,
        origin: String,
        accept: impl Fn() -> S + Send + 'static,
    ) -> Arc<Self> {
        let shelf = Arc::new(Self { origin, name, ..Self::default() });
        let serving = Arc::clone(&shelf);
        thread::spawn(move || {
            loop {
                let (stream, shelf) = (accept(), Arc::clone(&serving));
                *shelf.connections.lock().unwrap() += 1;
                thread::spawn(move || shelf.answer(stream));
            }
        });
        shelf
    }

    /// Adds this module to `project` as a remote module, with these further keys.
    pub fn join(&self, project: Project, yaml: &str) -> Project {
        project.module(self.name, &format!("url: {}\n{yaml}", self.origin))
    }

    /// The ref of a file whose whole HTTP response `handler` writes.
    pub fn serve(
        &self,
        name: &str,
        handler: impl Fn(&mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Value {
        self.files.lock().unwrap().insert(format!("/{name}"), Arc::new(handler));
        self.pointing_at(&format!("{}/{name}", self.origin))
    }

    pub fn raw(&self, name: &str, response: impl Into<Vec<u8>>) -> Value {
        let response = response.into();
        self.serve(name, move |out| out.write_all(&response))
    }

    pub fn keep(&self, name: &str, bytes: &[u8]) -> Value {
        self.raw(name, [head(bytes.len()).as_bytes(), bytes].concat())
    }

    pub fn redirect(&self, name: &str, to: &str) -> Value {
        self.raw(name, format!("HTTP/1.1 302 Found\r\nlocation: {to}\r\n\r\n"))
    }

    /// A ref that the module resolves to `url`.
    pub fn pointing_at(&self, url: &str) -> Value {
        json!({"__brand": "FileRef", "source": {"ownerAdapterType": self.name, "handle": url}})
    }

    pub fn last_given(&self) -> Value {
        self.given.lock().unwrap().last().unwrap().clone()
    }

    fn answer(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let (line, headers) = read_head(&mut reader)?;
        if let Some(path) = line.strip_prefix("GET ").and_then(|rest| rest.split([' ', '?']).next())
        {
            self.gets.lock().unwrap().push(headers);
            let handler = self.files.lock().unwrap().get(path).cloned();
            return match handler {
                Some(handler) => handler(reader.get_mut()),
                None => reader.get_mut().write_all(b"HTTP/1.1 404 Not Found\r\n\r\n"),
            };
        }
        let body = reader.by_ref().take(headers["content-length"].parse().unwrap());
        let request: Value = serde_json::from_reader(body)?;
        let answer = match self.call(request["method"].as_str().unwrap(), &request["params"]) {
            Some(result) => json!({"ok": true, "result": result}),
            None => {
                json!({"ok": false, "error": {"code": "method_not_implemented", "message": "no"}})
            }
        };
        let answer = answer.to_string();
        reader.get_mut().write_all((head(answer.len()) + &answer).as_bytes())
    }

    fn call(&self, method: &str, params: &Value) -> Option<Value> {
        if matches!(method, "createRecord" | "updateRecord" | "invokePlugin") {
            self.given.lock().unwrap().push(params.clone());
        }
        let field = |name, kind, cardinality| json!({"fieldId": name, "displayName": name, "kind": kind, "cardinality": cardinality, "writable": true});
        Some(match method {
            "manifest" => self.manifest(),
            "listEntryPoints" => json!([{"typeId": "Doc", "displayName": "Doc", "writable": true}]),
            "describe" => {
                json!({"typeId": "Doc", "displayName": "Doc", "references": [], "fields": [
                    field("File", "file", "one"), field("Files", "file", "many"), field("Data", "json", "one"),
                ]})
            }
            "resolveFileRef" => json!({"url": params["ref"]["source"]["handle"].as_str()?}),
            "invokePlugin" => json!({}),
            "resolveEntity" => json!({"candidates": []}),
            "createRecord" | "updateRecord" => {
                let url = params["fields"]["File"]["url"].as_str();
                let copy = url.map(|url| self.keep("copy", &get(url).bytes()));
                json!({"adapterType": self.name, "externalId": "1", "recordType": "Doc", "data": {"File": copy}})
            }
            _ => return None,
        })
    }

    fn manifest(&self) -> Value {
        let spec = json!({"args": ["scan", "extra"], "argTypes": {"scan": "file"}});
        json!({
            "protocolVersion": 2,
            "kind": "adapter",
            "adapterType": self.name,
            "supportedTriggers": [],
            "runtimeCapabilities": {
                "traversal": {"incoming": false, "edgeProperties": false},
                "resources": true,
            },
            "methods": ["resolveFileRef", "invokePlugin"],
            "plugins": {"package": "@test/shelf", "plugins": [{"name": "read", "spec": spec}]},
        })
    }
}

pub fn head(length: usize) -> String {
    format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")
}

/// A response whose body is still to be read.
pub struct Incoming {
    pub status: u16,
    pub headers: Headers,
    pub body: Box<dyn Read>,
}

impl Incoming {
    /// The response must have a `content-length`.
    pub fn from(stream: impl Read + 'static) -> Self {
        let mut reader = BufReader::new(stream);
        let (line, headers) = read_head(&mut reader).unwrap();
        let body = Box::new(reader.take(headers["content-length"].parse().unwrap()));
        Self { status: line[9..12].parse().unwrap(), headers, body }
    }

    #[track_caller]
    pub fn bytes(mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.body.read_to_end(&mut bytes).unwrap();
        assert_eq!(self.status, 200, "{}", String::from_utf8_lossy(&bytes));
        bytes
    }
}

/// A GET with no token, of a URL that the host made.
pub fn get(url: &str) -> Incoming {
    let (port, path) = url.strip_prefix("http://127.0.0.1:").unwrap().split_once('/').unwrap();
    let mut stream = TcpStream::connect(("127.0.0.1", port.parse().unwrap())).unwrap();
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    write!(stream, "GET /{path} HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n").unwrap();
    Incoming::from(stream)
}

fn read_head(reader: &mut impl BufRead) -> io::Result<(String, Headers)> {
    let mut lines = reader.lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let headers = lines.map_while(|line| {
        let line = line.ok()?;
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    });
    Ok((first, headers.collect()))
}
