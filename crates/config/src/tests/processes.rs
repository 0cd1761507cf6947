use std::time::Duration;

use nix::sys::signal::Signal;

use super::*;

/// A project whose one process, `p`, is written on the second line.
fn with_process(yaml: &str) -> Folder {
    Folder::new(&format!("processes:\n  p: {yaml}"))
}

fn variable(spec: &ProcessSpec, name: &str) -> Option<String> {
    Some(spec.process.pass_env.get(name)?.to_str()?.to_owned())
}

#[test]
fn a_bad_process_is_refused_at_its_line() {
    for (yaml, message) in [
        ("", ":2: processes.p: `command` is missing"),
        ("' '", ":2: processes.p: is empty"),
        ("{command: a, after: q}", ":2: processes.p.after: no module or process is named `q`"),
        (
            "{command: a, after: [p]}",
            ":2: processes.p.after[0]: a cycle, so none can start: p -> p",
        ),
        ("{command: a, ready: soon}", "ready: unknown value `soon`; write `exit`, or a mapping"),
        ("{command: a, ready: {}}", "ready: takes exactly one check"),
        ("{command: a, ready: {port: 1, log: up}}", "ready: takes exactly one check"),
        ("{command: a, ready: {port: 0}}", "ready.port: expected a whole number from 1 to 65535"),
        ("{command: a, ready: {http: /health}}", "ready.http: write a URL"),
        ("{command: a, ready: exit, restart: always}", "restart: a one-off"),
        ("{command: a, ready: {port: 1}, replicas: 2}", "replicas: a one-off, or a process"),
        ("{command: a, health: true}", "health: repeats the check of `ready`"),
        ("{command: a, stopSignal: SIGNOPE}", "stopSignal: `SIGNOPE` is no signal"),
        ("{command: a, depends_on: {}}", "unknown key; list the processes and modules under"),
        ("{command: a, api: {modules: [m]}}", ":2: processes.p.api.modules[0]: `m` is no module"),
        ("curl $LF_URL", "names LF_URL, which only `api: true` sets"),
        ("echo ${LF_SECRETS_KEY}", "names LF_SECRETS_KEY, which holds a secret"),
        ("{command: a, ready: {port: 1}}\n  q: {command: a, ready: {port: 1}}", ":3: processes.q"),
        ("a\n  a/b: a", ":3: processes.a/b: not a valid name"),
    ] {
        with_process(yaml).refuses(&[message]);
    }
}

#[test]
fn modules_and_processes_share_one_graph() {
    let module = |keys: &str| format!("name: m\ncommand: a\n{keys}");
    let cycle = with_process("{command: a, after: [m]}").module("m", &module("after: [p]"));
    cycle.refuses(&[":2: processes.p.after[0]: a cycle, so none can start: p -> m -> p"]);
    let through_api = with_process("{command: a, after: q}\n  q: {command: a, api: true}");
    through_api.module("m", &module("after: [p]")).refuses(&[":3: after[0]: a cycle"]);
    Folder::new("processes: {m: a}").module("m", &module("")).refuses(&["`m` is taken by"]);

    let store = "name: s\ncommand: a\nkind: core\nafter: [p]";
    let slotted =
        |process| with_process(&format!("{process}\ncore: {{store: s}}")).module("s", store);
    slotted("a").module("m", &module("")).load();
    slotted("{command: a, after: m}").module("m", &module("")).refuses(&["cannot wait for `m`"]);
    with_process("a\ncore: {after: [q]}").refuses(&[":3: core.after[0]: no process is named `q`"]);
    with_process("{command: a, api: true}\ncore: {after: p}").refuses(&["`p` needs the slots"]);
}

#[test]
fn a_one_off_has_no_time_limit_but_its_own() {
    let start =
        |yaml| with_process(&format!("{yaml}\nstartTimeout: 5")).load().processes[0].timeouts.start;
    assert_eq!(start("a"), Duration::from_secs(5));
    assert!(start("{command: a, ready: exit}") > Duration::from_secs(365 * 86_400));
    assert_eq!(start("{command: a, ready: exit, startTimeout: 7}"), Duration::from_secs(7));
}

#[test]
fn a_signal_is_a_name_or_a_number() {
    for written in ["SIGINT", "int", "2"] {
        let project = with_process(&format!("{{command: a, stopSignal: {written}}}")).load();
        assert_eq!(project.processes[0].stop_signal, Signal::SIGINT);
    }
}

#[test]
fn port_comes_from_env_then_ready_then_the_environment_then_the_position() {
    let yaml = "{command: a $PORT, ready: {port: 1}, env: {PORT: 2}}
  q: {command: a, ready: {http: 'http://localhost:3/up'}}
  r: a $PORT
  s: a ${PORT:-4}";
    let ports = |folder: Folder| -> Vec<_> {
        let processes = folder.load().processes;
        processes.iter().map(|spec| variable(spec, "PORT").unwrap_or_default()).collect()
    };
    assert_eq!(ports(with_process(yaml)), ["2", "3", "5200", ""]);
    assert_eq!(ports(with_process(yaml).file(".env", "PORT=9")), ["2", "3", "9", "9"]);
}
