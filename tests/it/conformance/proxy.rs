//! A correct bundled module behind a proxy that gives it one defect.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use serde_json::{Value, json};

use super::SECRET;
use crate::harness::{Client, Endpoint, Process, Project};

/// A bundled module that no host runs, behind [`SECRET`].
pub struct Upstream {
    pub client: Client,
    _process: Process,
}

/// One request, which reaches the module unless a defect answers it first.
pub struct Call {
    /// `null` if the body is not JSON.
    pub request: Value,
    pub head: Vec<String>,
    /// The bearer that the request carried.
    pub module: Client,
    body: String,
    answer: Option<(u16, Value)>,
}

impl Upstream {
    pub fn serve(project: &Project, module: &str, env: &[(&str, &str)]) -> Self {
        let mut command = project.command(&format!("serve-module {module}"));
        command.envs([("PORT", "0"), ("MODULE_TOKEN", SECRET)]).envs(env.iter().copied());
        let process = Process::spawn(&mut command);
        let port = process.line_after("listening ").parse().unwrap();
        let client = Client { endpoint: Endpoint::Tcp(port), token: Some(SECRET.into()) };
        Self { client, _process: process }
    }

    /// The URL of a proxy.
    pub fn with(&self, defect: impl Fn(&mut Call) + Send + Sync + 'static) -> String {
        self.proxy(defect, false)
    }

    /// The URL of a proxy that serves one connection at a time.
    pub fn serial(&self) -> String {
        self.proxy(|_| (), true)
    }

    fn proxy(&self, defect: impl Fn(&mut Call) + Send + Sync + 'static, is_serial: bool) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (module, defect) = (self.client.clone(), Arc::new(defect));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (module, defect) = (module.clone(), Arc::clone(&defect));
                let serving = thread::spawn(move || relay(&stream, &module, &*defect));
                if is_serial {
                    let _ = serving.join();
                }
            }
        });
        url
    }

    pub fn companies(&self) -> Value {
        let root = json!({"identity": {"kind": "unstable"}});
        let params = json!({"position": root, "fieldId": "Company"});
        let request = json!({"method": "getRelated", "params": params}).to_string();
        self.client.request("POST", "/", &request).result()
    }
}

fn relay(mut stream: &TcpStream, module: &Client, defect: &dyn Fn(&mut Call)) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let lines = (&mut reader).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |prefix| head.iter().find_map(|line| line.strip_prefix(prefix));
    let mut body = String::new();
    reader.take(header("content-length: ")?.parse().ok()?).read_to_string(&mut body).ok()?;
    let module = module.with_token(header("authorization: Bearer "));
    let request = serde_json::from_str(&body).unwrap_or_default();
    let mut call = Call { request, head, module, body, answer: None };
    defect(&mut call);
    let (status, answer) = call.answer();
    let answer = answer.to_string();
    let head =
        format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", answer.len());
    stream.write_all(format!("{head}\r\n\r\n{answer}").as_bytes()).ok()
}

impl Call {
    pub fn is(&self, method: &str) -> bool {
        self.request["method"] == method
    }

    pub fn answer(&mut self) -> &mut (u16, Value) {
        self.answer.get_or_insert_with(|| {
            let response = self.module.request("POST", "/", &self.body);
            (response.status, response.json())
        })
    }

    /// Changes the request before it is forwarded.
    pub fn rewrite(&mut self, pointer: &str, value: impl Into<Value>) {
        *self.request.pointer_mut(pointer).unwrap() = value.into();
        self.body = self.request.to_string();
    }

    /// Changes the module's answer to `method`, if that has something at `pointer`.
    pub fn set(&mut self, method: &str, pointer: &str, value: impl Into<Value>) {
        if self.is(method)
            && let Some(place) = self.answer().1.pointer_mut(pointer)
        {
            *place = value.into();
        }
    }

    /// Answers with `result` if `applies`, without forwarding the request.
    pub fn reply(&mut self, applies: impl Fn(&Self) -> bool, result: Value) {
        if applies(self) {
            self.answer = Some((200, json!({"ok": true, "result": result})));
        }
    }

    /// Answers `bad_request`, without forwarding the request.
    pub fn refuse(&mut self) {
        let error = json!({"code": "bad_request", "message": "no"});
        self.answer = Some((200, json!({"ok": false, "error": error})));
    }

    /// Replaces a refusal whose error has this `code`.
    pub fn recode(&mut self, code: &str, error: Value) {
        if self.answer().1["error"]["code"] == code {
            self.answer().1["error"] = error;
        }
    }

    /// Forwards the request with the valid secret if `applies` to its bearer.
    pub fn admit(&mut self, applies: fn(&Option<String>) -> bool) {
        if applies(&self.module.token) {
            self.module.token = Some(SECRET.into());
        }
    }
}
