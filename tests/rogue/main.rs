//! A test module whose behaviour, good or bad, is scripted.
//!
//! `rogue FOLDER [STEP]...` performs the steps in order. It then binds its socket and prints its
//! `listening` line, unless a step has done so, and serves. Its name is that of its working folder.
//!
//! - [`shared_folder`] is shared with the test: a journal, and gates to wait at.
//! - [`steps`] lists what a rogue can be told to do, at the start or during a call.
//! - [`calls`] answers calls.
//! - [`client`] makes requests.
//!
//! A rogue does not exit when its parent does, so if one is gone, the host has ended it.

mod calls;
mod client;
mod server;
mod shared_folder;
mod steps;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, process, thread};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal};
use serde_json::json;

use crate::server::Server;
use crate::shared_folder::SharedFolder;
use crate::steps::Rogue;

/// Journals every signal that can be caught, and exits on SIGINT and SIGTERM.
///
/// Runs before any other thread starts, so that they all inherit the mask.
fn watch_signals(rogue: &'static Rogue) -> Result<()> {
    use Signal::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    let signals = SigSet::from_iter([SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
    signals.thread_block()?;
    thread::spawn(move || {
        while let Ok(signal) = signals.wait() {
            rogue.shared.record("signal", json!(signal.as_str()));
            if matches!(signal, SIGINT | SIGTERM) && !rogue.ignores_term.load(Ordering::SeqCst) {
                let steps = rogue.server.options().on_term.clone();
                let failed = steps.iter().any(|step| rogue.perform(step).is_err());
                process::exit(failed.into());
            }
        }
    });
    Ok(())
}

fn main() -> Result<()> {
    let mut args = env::args().skip(1);
    let rogue: &Rogue = Box::leak(Box::new(Rogue {
        shared: SharedFolder::open(args.next().context("usage: rogue FOLDER [STEP]...")?.into())?,
        server: Server::default(),
        answer: calls::answer,
        announced: AtomicBool::new(false),
        ignores_term: AtomicBool::new(false),
    }));
    watch_signals(rogue)?;
    // Exit when the test's folder is removed, so that a failed test leaves no process behind.
    thread::spawn(|| {
        while rogue.shared.exists() {
            thread::sleep(Duration::from_millis(500));
        }
        process::exit(1);
    });

    rogue.shared.record("start", json!(null));
    for step in args {
        rogue.perform(&step)?;
    }
    if !rogue.announced.load(Ordering::SeqCst) {
        rogue.perform("announce")?;
    }
    rogue.perform("hang")
}
