//! The script's vocabulary. A step is `name` or `name=value`.

use std::io::{Write, stderr, stdout};
use std::process::{self, Command};
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{env, fs, hint, mem, thread};

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::{Rogue, client};

impl Rogue {
    pub fn perform(&'static self, step: &str) -> Result<()> {
        let (name, value) = step.split_once('=').unwrap_or((step, ""));
        let millis = || value.parse().map(Duration::from_millis);
        match name {
            // Output. In a text, `{token}` is its token and `{address}` is where it answers.
            "say" => print(stdout(), format!("{}\n", self.fill(value)?))?,
            "warn" => print(stderr(), format!("{}\n", self.fill(value)?))?,
            "write" => print(stdout(), self.fill(value)?)?,
            "write-hex" => print(stdout(), hex::decode(value)?)?,
            "long-line" => print(stdout(), "x".repeat(value.parse()?) + "\n")?,
            "flood" => flood(value.parse()?)?,
            "announce" => {
                let address = self.bind()?;
                self.announced.store(true, Ordering::SeqCst);
                self.stage.record("announce", json!(address));
                print(stdout(), format!("listening {address}\n"))?;
            }
            "note" => self.stage.record("note", json!(value)),

            // Requests of its own. `kv` takes a body for the door, and journals the answer.
            "kv" => self.stage.record("kv", client::kv(value)?),
            "emit" => client::emit(self.stage.module(), value)?,
            "visit" => client::visit(value.parse()?)?,

            // Time and lifetime.
            "pause" => thread::sleep(millis()?),
            "await" => self.stage.wait_at(value),
            "open" => fs::write(self.stage.folder().join(value), "")?,
            "hang" => loop {
                thread::park();
            },
            "exit" => process::exit(value.parse()?),
            "sole" => self.stage.claim()?,
            "hoard" => mem::forget(hint::black_box(vec![1u8; value.parse()?])),
            "ignore-term" => self.stubborn.store(true, Ordering::SeqCst),
            "on-term" => self.manners().on_term.push(value.to_owned()),
            // `if=GATE:STEP` performs the step only while the gate is open.
            "if" => {
                let (gate, step) = value.split_once(':').context("expected if=GATE:STEP")?;
                if self.stage.is_open(gate) {
                    self.perform(step)?;
                }
            }
            // Another rogue with these steps, which shares this one's output and is never waited for.
            "child" => {
                let mut child = Command::new(env::current_exe()?);
                child.arg(self.stage.folder()).args(value.split(' ')).spawn()?;
            }
            // The same, by way of a shell that exits at once.
            "orphan" => {
                let mut shell = Command::new("sh");
                shell.args(["-c", r#""$@" &"#, "sh"]).arg(env::current_exe()?);
                shell.arg(self.stage.folder()).args(value.split(' ')).status()?;
            }

            // The server; see `Manners`. These come before anything that binds it.
            "tcp" => self.manners().tcp = true,
            "http10" => self.manners().http10 = true,
            "backlog" => self.manners().backlog = Some(value.parse()?),
            "close-idle" => self.manners().close_idle = Some(millis()?),
            "drop-stale" => self.manners().drop_stale = Some(millis()?),
            "secret-header" => self.manners().secret_header = Some(value.to_owned()),
            "on-call" => self.manners().on_call.push(value.to_owned()),
            "relay" => self.manners().relay = Some(value.to_owned()),
            "answer" => {
                let (method, body) =
                    value.split_once(':').context("expected answer=METHOD:BODY")?;
                self.manners().answers.insert(method.to_owned(), body.to_owned());
            }
            "manifest" => self.manners().manifest = serde_json::from_str(value)?,

            _ => bail!("unknown step `{step}`"),
        }
        Ok(())
    }

    pub fn fill(&'static self, text: &str) -> Result<String> {
        let text = text.replace("{token}", &env::var("MODULE_TOKEN").unwrap_or_default());
        Ok(if text.contains("{address}") { text.replace("{address}", &self.bind()?) } else { text })
    }
}

fn print(mut stream: impl Write, bytes: impl AsRef<[u8]>) -> Result<()> {
    stream.write_all(bytes.as_ref())?;
    Ok(stream.flush()?)
}

/// Writes at least `bytes` to each of stdout and stderr, in lines of 1,000 bytes.
fn flood(bytes: usize) -> Result<()> {
    let line = ".".repeat(999) + "\n";
    for _ in 0..bytes.div_ceil(line.len()) {
        print(stdout(), &line)?;
        print(stderr(), &line)?;
    }
    Ok(())
}
