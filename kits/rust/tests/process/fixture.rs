//! A core module whose methods do what the tests need. Lines on stdout say how far a call has got.

use std::process::ExitCode;

use lf_kit::{Error, Module, Slot};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

#[derive(serde::Deserialize)]
struct Number {
    text: String,
}

#[allow(clippy::panic)]
fn main() -> ExitCode {
    Module::core("fixture", Slot::Limiter)
        .method("echo", |_, params: Box<RawValue>| async move { Ok(params) })
        .method("parse", |_, p: Number| async move { Ok(p.text.parse::<u64>()?) })
        .method("context", |ctx, _: Value| async move {
            Ok(json!([ctx.settings(), ctx.team(), ctx.cache_scope_id()]))
        })
        .method("refuse", |_, _: Value| async {
            Err::<(), _>(Error::new("over_quota", "try tomorrow").retryable(true))
        })
        .method("panic", |_, _: Value| -> std::future::Ready<lf_kit::Result<()>> {
            panic!("out of cheese")
        })
        .method("hold", |_, _: Value| async {
            let mut release = signal(SignalKind::user_defined1())?;
            println!("holding");
            release.recv().await;
            println!("released");
            Ok("done")
        })
        .method::<_, (), _>("block", |_, _: Value| async {
            println!("blocking");
            loop {
                std::thread::park();
            }
        })
        .run()
}
