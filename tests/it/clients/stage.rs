//! The host that the cases run against, and the operations that the test performs on it.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::patterns::matches;
use super::runner::Runner;
use crate::connections_using::keyed;
use crate::harness::{Host, Process, Project, in_parallel, wait_for};
use crate::outbound::peers::Server;

/// Each takes the events of `rogue` that have its name as their type.
const LISTENS: [&str; 8] =
    ["pulled", "renewed", "thrown", "slow", "parallel", "stopped", "restarted", "orphaned"];

#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Socket,
    Loopback,
    Https,
}

pub struct Stage {
    pub transport: Transport,
    pub runner: Runner,
    runner_words: Vec<PathBuf>,
    host: Option<Host>,
    stand_in: Process,
    app: Server,
    project: Project,
}

impl Stage {
    pub fn new(transport: Transport, runner_words: &[PathBuf]) -> Self {
        let app = Server::answering(204);
        let project = project(transport, &app.url);
        Self {
            transport,
            runner: Runner::spawn(command(&project, runner_words)),
            runner_words: runner_words.into(),
            stand_in: project.standalone_rogue("stand_in", &[], &[]),
            host: Some(project.up()),
            app,
            project,
        }
    }

    /// The names that every case starts with.
    pub fn names(&self) -> Value {
        let record = self.project.host_file().unwrap();
        let (url, ca) = match self.transport {
            Transport::Socket => (format!("unix:{}", text(&record["socket"])).into(), None),
            Transport::Loopback => (record["url"].clone(), None),
            Transport::Https => (record["url"].clone(), Some(self.project.path("cert.pem"))),
        };
        let stand_in = format!("http://127.0.0.1:{}", self.stand_in.line_after("listening "));
        let (token, project) = (&self.host().token, self.project.path("."));
        json!({"url": url, "ca": ca, "token": token, "project": project, "standIn": stand_in})
    }

    /// Returns `{result}` or `{error}`. `pattern` is what the step expects.
    pub fn perform(&mut self, operation: &str, with: &Value, pattern: Option<&Value>) -> Value {
        let result = match operation.split_once('.') {
            Some(("host", verb)) => self.on_host(verb, with, pattern),
            Some(("rogue", verb)) => self.on_rogue(verb, with),
            Some(("runner", verb)) => self.on_runner(verb, with),
            // The first post that the application has received.
            Some(("app", "post")) => {
                let post = self.app.receives(1).remove(0);
                json!({"headers": post.headers, "body": post.body})
            }
            _ => {
                let id = self.runner.send(operation, with);
                return self.runner.answer(id);
            }
        };
        json!({"result": result})
    }

    fn on_host(&mut self, verb: &str, with: &Value, pattern: Option<&Value>) -> Value {
        let post = |route: &str, body: &str| self.host().request("POST", route, body).expect(200);
        match verb {
            "kill" => self.host = None,
            "start" => self.host = Some(self.project.up()),
            // The body and the answer are text, so that their numbers keep every digit.
            "post" => return post(text(&with["route"]), text(&with["body"])).body.into(),
            // Stores a file of so many `bytes`.
            "store" => return post("/v1/files?name=x", &"x".repeat(count(&with["bytes"]))).json(),
            // Sets `count` keys of `rogue` that start with `prefix`.
            "fill" => {
                let client = &**self.host();
                in_parallel(16, |first| {
                    for value in (first..count(&with["count"])).step_by(16) {
                        let key = format!("{}{value:04}", text(&with["prefix"]));
                        let set = json!({"op": "set", "key": key, "value": value}).to_string();
                        client.request("POST", "/v1/modules/rogue/kv", &set).expect(200);
                    }
                });
            }
            // Waits until the receipt is as the step expects.
            "receipt" => {
                let (route, pattern) =
                    (format!("/v1/events/{}", text(&with["id"])), pattern.unwrap());
                let read = || self.host().request("GET", &route, "").json();
                return wait_for(&format!("the receipt is {pattern}"), || {
                    Some(read()).filter(|receipt| matches(receipt, pattern))
                });
            }
            _ => panic!("there is no host.{verb}"),
        }
        Value::Null
    }

    fn on_rogue(&self, verb: &str, with: &Value) -> Value {
        let rogues = &self.project.rogues;
        match verb {
            "open" => rogues.open(text(&with["gate"])),
            "reached" => rogues.wait_until_reached(text(&with["gate"])),
            // How often a call has made this `note`. No call may make one twice.
            "notes" => {
                return u8::from(rogues.distinct_notes().contains(text(&with["note"]))).into();
            }
            "script" => {
                let answer = json!({"ok": true, "result": with["result"]});
                rogues.script(text(&with["module"]), text(&with["method"]), answer);
            }
            // The params of each call that got a scripted answer.
            "asked" => {
                let asked = rogues.asked(text(&with["module"]), text(&with["method"]));
                return asked.iter().map(|params| params.parse::<Value>().unwrap()).collect();
            }
            "emit" => {
                let event = |payload| json!({"eventType": with["eventType"], "payload": payload});
                let events = Vec::from_iter(with["payloads"].as_array().unwrap().iter().map(event));
                let step = format!("emit={}", json!({"events": events}));
                self.host().perform("rogue", &[&step]).response().result();
            }
            _ => panic!("there is no rogue.{verb}"),
        }
        Value::Null
    }

    fn on_runner(&mut self, verb: &str, with: &Value) -> Value {
        match verb {
            "pause" => self.runner.process.signal(Signal::SIGSTOP),
            "resume" => self.runner.process.signal(Signal::SIGCONT),
            "handling" => return self.runner.handling(),
            // Returns `value`, so that a step can check parts of an earlier result.
            "same" => return with["value"].clone(),
            // Starts another runner with `env`, in `cwd` of a folder that holds only `files`. That
            // folder is beside the project's.
            "start" => {
                let folder = self.project.path("../other");
                let _ = fs::remove_dir_all(&folder);
                fs::create_dir(&folder).unwrap();
                let members = |key| with[key].as_object().into_iter().flatten();
                for (path, content) in members("files") {
                    self.project.write(&format!("../other/{path}"), text(content));
                }
                let mut command = command(&self.project, &self.runner_words);
                command.current_dir(folder.join(with["cwd"].as_str().unwrap_or_default()));
                command.envs(members("env").map(|(name, value)| (name, text(value))));
                self.runner = Runner::spawn(command);
            }
            _ => panic!("there is no runner.{verb}"),
        }
        Value::Null
    }

    fn host(&self) -> &Host {
        self.host.as_ref().expect("the host is down")
    }
}

fn project(transport: Transport, app_url: &str) -> Project {
    let mut config = json!({
        "listen": format!("127.0.0.1:{}", lasting_port()),
        "deliveries": {"retryAfter": ["10ms"]},
        "listens": {"posted": {"module": "rogue", "events": ["posted"], "fire": {"url": app_url}}},
    });
    for name in LISTENS {
        config["listens"][name] = json!({"module": "rogue", "events": [name]});
    }
    let mut project = Project::new();
    if let Transport::Https = transport {
        project = project.https();
        config["tls"] = json!({"cert": "cert.pem", "key": "key.pem"});
    }
    project.write("lf.yaml", &config.to_string());
    (project.bundled())
        .declaring("rogue", json!({"methods": ["echo", "inspect", "iterateRelatedPage"]}))
        .declaring("older", json!({"methods": ["iterateRelated"]}))
        .declaring("shop", keyed())
        .rogue("plain", &[])
}

/// A port below those that the system hands out, so that no test takes it while the host is down.
fn lasting_port() -> u16 {
    wait_for("a port is free", || {
        let port = rand::random_range(10_000..32_000);
        TcpListener::bind(("127.0.0.1", port)).is_ok().then_some(port)
    })
}

fn command(project: &Project, words: &[PathBuf]) -> Command {
    let mut command = project.program(&words[0]);
    command.args(&words[1..]);
    command
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn count(value: &Value) -> usize {
    value.as_u64().unwrap().try_into().unwrap()
}
