//! The Rust client's runner for the shared cases. `clients/cases/README.md` describes it.

mod operations;

use std::io::stdin;
use std::thread;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lf_client::Error;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::operations::Runner;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (sender, mut lines) = mpsc::unbounded_channel();
    thread::spawn(move || stdin().lines().map_while(Result::ok).try_for_each(|l| sender.send(l)));
    let (runner, mut running) = (Runner::default(), FuturesUnordered::new());
    loop {
        tokio::select! {
            Some(answer) = running.next() => println!("{answer}"),
            line = lines.recv() => match line {
                Some(line) => running.push(answer(&runner, line)),
                None => return,
            },
        }
    }
}

async fn answer(runner: &Runner, line: String) -> Value {
    let step: Value = line.parse().unwrap_or_default();
    match runner.perform(step["do"].as_str().unwrap_or_default(), &step["with"]).await {
        Ok(result) => json!({"id": step["id"], "result": result}),
        Err(error) => json!({"id": step["id"], "error": describe(&error)}),
    }
}

fn describe(failure: &anyhow::Error) -> Value {
    let error = failure.downcast_ref::<Error>();
    let mut found = match error {
        Some(Error::Setup(_)) => json!({"type": "Setup"}),
        Some(Error::NoHost(_)) => json!({"type": "NoHost"}),
        Some(Error::Unreachable { .. }) => json!({"type": "Unreachable"}),
        Some(Error::Lost(_)) => json!({"type": "Lost"}),
        Some(Error::Cut(_)) => json!({"type": "Cut"}),
        Some(Error::Signature(_)) => json!({"type": "Signature"}),
        Some(Error::Refused { status, refusal }) => {
            json!({"type": "Refused", "status": status, "code": refusal.error})
        }
        Some(Error::Call(call)) => json!({
            "type": "Call", "code": call.code, "retryable": call.retryable, "data": call.data,
            "retryAfter": call.retry_after.map(|pause| pause.as_secs_f64()),
        }),
        _ => json!({"type": "Other"}),
    };
    found["message"] = format!("{failure:#}").into();
    found["notSent"] = error.is_some_and(Error::is_not_sent).into();
    found["outcomeUnknown"] = error.is_some_and(Error::is_outcome_unknown).into();
    found
}
