//! What `Ctx` reaches outside the process. `testing` puts a fake in its place.

use std::env;
use std::io::{self, Write};
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Request;
use http_body_util::Full;
use lf_http::{Client, Reply};

use crate::Result;

pub(crate) trait Host: Send + Sync {
    /// An environment variable, unless it is unset or empty.
    fn variable(&self, name: &str) -> Option<String>;

    /// Sends one request to a door.
    fn send(&self, request: Request<Full<Bytes>>) -> BoxFuture<'_, Result<Reply>>;

    fn now(&self) -> SystemTime;

    /// Adds a line, which has no line break, to the module's log.
    fn log(&self, line: String);
}

#[derive(Default)]
pub(crate) struct RealHost(Client);

impl Host for RealHost {
    fn variable(&self, name: &str) -> Option<String> {
        env::var(name).ok().filter(|value| !value.is_empty())
    }

    fn send(&self, request: Request<Full<Bytes>>) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async { Ok(self.0.send(request, usize::MAX).await?) })
    }

    fn now(&self) -> SystemTime {
        SystemTime::now()
    }

    fn log(&self, line: String) {
        // One write, since stderr is not buffered and other processes may share it.
        let _ = io::stderr().write_all((line + "\n").as_bytes());
    }
}
