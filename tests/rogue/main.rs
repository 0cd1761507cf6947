//! A module that misbehaves to order.
//!
//! `rogue STAGE [STEP]...` performs the steps in turn, then does whatever is left of binding its
//! socket and printing its `listening` line, and serves. It takes its name from its working folder.
//!
//! - [`stage`] is the folder that it shares with a test: a journal, and gates to wait at.
//! - [`steps`] lists what it can be told to do, at the start or during a call.
//! - [`calls`] says how it answers.
//! - [`client`] is how it asks others.
//!
//! It never exits with its parent, so a test that finds it gone has seen the host end it.

mod calls;
mod client;
mod server;
mod stage;
mod steps;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, process, thread};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal};
use serde_json::json;

use crate::server::Manners;
use crate::stage::Stage;

/// What the steps have set up so far.
struct Rogue {
    stage: Stage,
    manners: Mutex<Manners>,
    announced: AtomicBool,
    stubborn: AtomicBool,
}

impl Rogue {
    fn manners(&self) -> MutexGuard<'_, Manners> {
        self.manners.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Journals every signal that can be caught, and obeys those that ask for an exit.
    ///
    /// Runs before any other thread starts, so that they all inherit the mask.
    fn watch_signals(&'static self) -> Result<()> {
        use Signal::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
        let signals =
            SigSet::from_iter([SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
        signals.thread_block()?;
        thread::spawn(move || {
            while let Ok(signal) = signals.wait() {
                self.stage.record("signal", json!(signal.as_str()));
                if matches!(signal, SIGINT | SIGTERM) && !self.stubborn.load(Ordering::SeqCst) {
                    let last_words = self.manners().on_term.clone();
                    let failed = last_words.iter().any(|step| self.perform(step).is_err());
                    process::exit(failed.into());
                }
            }
        });
        Ok(())
    }
}

fn main() -> Result<()> {
    let mut args = env::args().skip(1);
    let rogue: &Rogue = Box::leak(Box::new(Rogue {
        stage: Stage::open(args.next().context("usage: rogue STAGE [STEP]...")?.into())?,
        manners: Mutex::default(),
        announced: AtomicBool::new(false),
        stubborn: AtomicBool::new(false),
    }));
    rogue.watch_signals()?;
    // A test that fails leaves no process behind: removing its folder ends this one.
    thread::spawn(|| {
        while rogue.stage.exists() {
            thread::sleep(Duration::from_millis(500));
        }
        process::exit(1);
    });

    rogue.stage.record("start", json!(null));
    for step in args {
        rogue.perform(&step)?;
    }
    if !rogue.announced.load(Ordering::SeqCst) {
        rogue.perform("announce")?;
    }
    rogue.perform("hang")
}
