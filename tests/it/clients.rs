//! Runs the cases in `clients/cases` against each client. The README there describes them.

mod patterns;
mod runner;
mod stage;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use self::patterns::{filled, matches};
use self::stage::{Stage, Transport};
use crate::harness::{example, repository};

/// These cases start runners of their own, and do not depend on the transport.
const DISCOVERY: &str = "discovery.json";
const PYTHON_RUNNER: &str = "clients/python/tests/runner.py";

#[test]
fn rust_passes_the_cases() {
    passes_the_cases(&[example("client-runner", &["tests/client_runner", "crates/client/src"])]);
}

#[test]
#[ignore = "needs Node"]
fn node_passes_the_cases() {
    passes_the_cases(&["node".into(), repository("clients/node/test/runner.mjs")]);
}

#[test]
#[ignore = "needs Python"]
fn python_passes_the_cases() {
    passes_the_cases(&["python3".into(), repository(PYTHON_RUNNER), "sync".into()]);
}

#[test]
#[ignore = "needs Python"]
fn python_async_passes_the_cases() {
    passes_the_cases(&["python3".into(), repository(PYTHON_RUNNER), "async".into()]);
}

/// `runner` is a program and its arguments.
fn passes_the_cases(runner: &[PathBuf]) {
    let files = fs::read_dir(repository("clients/cases")).unwrap().map(|file| file.unwrap().path());
    let mut files = Vec::from_iter(files.filter(|file| file.extension() == Some("json".as_ref())));
    files.sort();
    let (discovery, others): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.ends_with(DISCOVERY));
    thread::scope(|scope| {
        for (transport, files) in [
            (Transport::Socket, &others),
            (Transport::Loopback, &others),
            (Transport::Https, &others),
            (Transport::Loopback, &discovery),
        ] {
            scope.spawn(move || {
                let mut stage = Stage::new(transport, runner);
                files.iter().for_each(|file| run_file(&mut stage, file));
            });
        }
    });
}

fn run_file(stage: &mut Stage, file: &Path) {
    let cases: Map<_, _> = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let wanted = env::var("LF_CASE").unwrap_or_default();
    for (name, steps) in cases.iter().filter(|(name, _)| name.contains(&wanted)) {
        // A step that hangs fails within a wait, which does not know its case.
        println!("over {:?}: {name}", stage.transport);
        let connect = json!({"do": "connect", "with": stage.names()});
        let mut case = Case { names: stage.names(), started: HashMap::new(), stage };
        for (number, step) in [&connect].into_iter().chain(steps.as_array().unwrap()).enumerate() {
            if let Err(answer) = case.perform(step) {
                let transport = case.stage.transport;
                panic!("over {transport:?}: {name}\nstep {number}: {step}\nanswer: {answer:.2000}");
            }
        }
        assert!(case.started.is_empty(), "`{name}` does not join all that it starts");
    }
}

struct Case<'a> {
    stage: &'a mut Stage,
    /// What `{{…}}` may name.
    names: Value,
    /// The runner's id for each step in the background.
    started: HashMap<String, u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    r#do: String,
    with: Option<Value>,
    #[serde(default, deserialize_with = "present")]
    returns: Option<Value>,
    fails: Option<Value>,
    r#as: Option<String>,
    start: Option<String>,
}

/// Reads `null` as a pattern, so that only an absent key is `None`.
fn present<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(json).map(Some)
}

impl Case<'_> {
    /// Fails with an answer that the step does not expect.
    fn perform(&mut self, step: &Value) -> Result<(), String> {
        let step: Step = serde_json::from_value(filled(step, &self.names)).unwrap();
        let with = step.with.unwrap_or(json!({}));
        if let Some(name) = step.start {
            self.started.insert(name, self.stage.runner.send(&step.r#do, &with));
            return Ok(());
        }
        let answer = match &*step.r#do {
            "join" => {
                let id = self.started.remove(with["step"].as_str().unwrap()).unwrap();
                self.stage.runner.answer(id)
            }
            operation => self.stage.perform(operation, &with, step.returns.as_ref()),
        };
        let is_expected = match (answer.get("error"), step.returns, step.fails) {
            (Some(error), _, fails) => fails.is_some_and(|pattern| matches(error, &pattern)),
            (None, Some(pattern), _) => matches(&answer["result"], &pattern),
            (None, None, fails) => fails.is_none(),
        };
        if let Some(name) = step.r#as {
            self.names[name] = answer["result"].clone();
        }
        if is_expected { Ok(()) } else { Err(answer.to_string()) }
    }
}
