//! The steps that a rogue can perform. A step is `name` or `name=value`.

use std::io::{Read, Write, stderr, stdout};
use std::net::TcpListener;
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, hint, mem, thread};

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::client;
use crate::server::{Reply, Request, Server};
use crate::shared_folder::SharedFolder;

/// What the steps have set up so far.
pub struct Rogue {
    pub shared: SharedFolder,
    pub server: Server,
    /// Answers calls once a step has bound the server. A call may in turn perform steps.
    pub answer: fn(&'static Self, &Request) -> Result<Reply>,
    pub announced: AtomicBool,
    pub ignores_term: AtomicBool,
}

impl Rogue {
    pub fn perform(&'static self, step: &str) -> Result<()> {
        let (name, value) = step.split_once('=').unwrap_or((step, ""));
        let millis = || value.parse().map(Duration::from_millis);
        match name {
            // Output. In a text, `{token}` and `{address}` are replaced with the rogue's own.
            "say" => print(stdout(), format!("{}\n", self.expand(value)?))?,
            "warn" => print(stderr(), format!("{}\n", self.expand(value)?))?,
            "write" => print(stdout(), self.expand(value)?)?,
            "write-hex" => print(stdout(), hex::decode(value)?)?,
            "long-line" => print(stdout(), "x".repeat(value.parse()?) + "\n")?,
            "flood" => flood(value.parse()?)?,
            "announce" => {
                let address = self.bind()?;
                self.announced.store(true, Ordering::SeqCst);
                self.shared.record("announce", json!(address));
                print(stdout(), format!("listening {address}\n"))?;
            }
            "note" => self.shared.record("note", json!(value)),

            // Outgoing requests. `kv` takes a body for the kv door, and journals the answer.
            "kv" => self.shared.record("kv", client::kv(value)?),
            "emit" => client::emit(self.shared.module(), value)?,
            "visit" => client::visit(value.parse()?)?,

            // Listens on `PORT` as a plain web server. It answers 503 while this gate is open.
            "web" => self.serve_web(value.to_owned())?,

            // Time and lifetime.
            "pause" => thread::sleep(millis()?),
            "await" => self.shared.wait_at(value),
            "open" => fs::write(self.shared.folder().join(value), "")?,
            "hang" => loop {
                thread::park();
            },
            "exit" => process::exit(value.parse()?),
            "singleton" => self.shared.lock_singleton()?,
            "allocate" => mem::forget(hint::black_box(vec![1u8; value.parse()?])),
            "ignore-term" => self.ignores_term.store(true, Ordering::SeqCst),
            "on-term" => self.server.options().on_term.push(value.to_owned()),
            // `if=GATE:STEP` performs the step only while the gate is open.
            "if" => {
                let (gate, step) = value.split_once(':').context("expected if=GATE:STEP")?;
                if self.shared.is_open(gate) {
                    self.perform(step)?;
                }
            }
            // Starts another rogue with these steps, which shares this one's output. It is never
            // waited for.
            "child" => {
                let mut child = Command::new(env::current_exe()?);
                child.arg(self.shared.folder()).args(value.split(' ')).spawn()?;
            }
            // Like `child`, but through a shell that exits at once.
            "orphan" => {
                let mut shell = Command::new("sh");
                shell.args(["-c", r#""$@" &"#, "sh"]).arg(env::current_exe()?);
                shell.arg(self.shared.folder()).args(value.split(' ')).status()?;
            }
            // Like `child`, with an empty environment and no output. Its stdin, which `respawn`
            // passes on, holds a lock on the file `MODULE.daemons`.
            "daemon" => {
                let name = format!("{}.daemons", self.shared.module());
                let lock = fs::File::create(self.shared.folder().join(name))?;
                lock.lock_shared()?;
                let mut child = Command::new(env::current_exe()?);
                child.env_clear().stdin(lock).stdout(Stdio::null()).stderr(Stdio::null());
                child.arg(self.shared.folder()).args(value.split(' ')).spawn()?;
            }
            "setsid" => drop(nix::unistd::setsid()?),
            // Starts a rogue with this one's own steps, so that the chain never ends.
            "respawn" => drop(Command::new(env::current_exe()?).args(env::args().skip(1)).spawn()?),
            // Runs a shell script, and journals whether it succeeded.
            "sh" => {
                let status = Command::new("sh").args(["-c", value]).status()?;
                self.shared.record("sh", json!(status.success()));
            }

            // Server options; see `Options`. They must come before any step that binds the server.
            "tcp" if value.is_empty() => self.server.options().tcp = Some([127, 0, 0, 1].into()),
            "tcp" => self.server.options().tcp = Some(value.parse()?),
            "http10" => self.server.options().http10 = true,
            "backlog" => self.server.options().backlog = Some(value.parse()?),
            "close-idle" => self.server.options().close_idle = Some(millis()?),
            "drop-stale" => self.server.options().drop_stale = Some(millis()?),
            "secret-header" => self.server.options().secret_header = Some(value.to_owned()),
            "on-call" => self.server.options().on_call.push(value.to_owned()),
            "relay" => self.server.options().relay = Some(value.to_owned()),
            "answer" => {
                let (method, body) =
                    value.split_once(':').context("expected answer=METHOD:BODY")?;
                self.server.options().answers.insert(method.to_owned(), body.to_owned());
            }
            "manifest" => self.server.options().manifest = serde_json::from_str(value)?,

            _ => bail!("unknown step `{step}`"),
        }
        Ok(())
    }

    fn serve_web(&'static self, gate: String) -> Result<()> {
        let listener = TcpListener::bind(format!("127.0.0.1:{}", env::var("PORT")?))?;
        self.shared.record("web", json!(null));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let _ = stream.read(&mut [0; 4096]);
                let status = if self.shared.is_open(&gate) { 503 } else { 200 };
                let _ = write!(stream, "HTTP/1.1 {status} \r\ncontent-length: 0\r\n\r\n");
            }
        });
        Ok(())
    }

    fn bind(&'static self) -> Result<String> {
        self.server.bind(move |request: &Request| (self.answer)(self, request))
    }

    pub fn expand(&'static self, text: &str) -> Result<String> {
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
