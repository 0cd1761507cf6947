//! A loopback server that plays a provider or a door, and keeps what it was sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

#[derive(Clone)]
pub struct Seen {
    pub path: String,
    pub authorization: String,
    /// `null` if the request had no body.
    pub body: Value,
}

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    /// `answer` gets every request so far, the newest last, and gives a [`reply`].
    pub fn new(answer: impl Fn(&[Seen]) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let journal = Arc::clone(&seen);
        thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let Some(request) = read(&stream) else { continue };
                let mut journal = journal.lock().unwrap();
                journal.push(request);
                let _ = stream.write_all(answer(&journal).as_bytes());
            }
        });
        Self { url, seen }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn bodies(&self) -> Value {
        self.seen().into_iter().map(|request| request.body).collect()
    }
}

/// A whole response. Each of `headers` is `name: value`.
pub fn reply(status: u16, headers: &[&str], body: impl ToString) -> String {
    let (headers, body) = (headers.iter().flat_map(|line| [line, "\r\n"]), body.to_string());
    format!(
        "HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-length: {}\r\n{}\r\n{body}",
        body.len(),
        headers.collect::<String>()
    )
}

fn read(stream: &TcpStream) -> Option<Seen> {
    let mut reader = BufReader::new(stream);
    let lines = (&mut reader).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |wanted| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find_map(|(name, value)| name.eq_ignore_ascii_case(wanted).then_some(value))
    };
    let length = header("content-length").map_or(0, |length| length.parse().unwrap());
    Some(Seen {
        path: head.first()?.split(' ').nth(1)?.into(),
        authorization: header("authorization").unwrap_or_default().into(),
        body: serde_json::from_reader(reader.take(length)).unwrap_or_default(),
    })
}
