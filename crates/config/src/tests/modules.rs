use std::os::unix::fs::symlink;

use lf_protocol::{Address, Kind, Slot};

use super::*;

fn command(program: &str, args: &[&str]) -> Program {
    Program::Command { program: program.into(), args: args.iter().map(|&arg| arg.into()).collect() }
}

#[test]
fn a_command_is_split_as_a_shell_would() {
    let folder = Folder::with_module(
        "command: node 'my server.mjs' $HOME\nruntime: node 22\nprotocol: 2\n\
         env: {DB: '{lf}/db', GONE: , EMPTY: ''}\npassEnv: AWS_REGION",
    )
    .var("HOME", "/a b")
    .var("AWS_REGION", "eu");
    let state_dir = folder.root.join(".lf/externals/m");
    let db = format!("{}/db", state_dir.display());
    let expected = Process {
        program: command("node", &["my server.mjs", "/a b"]),
        env: [("DB".into(), db), ("EMPTY".into(), String::new())].into(),
        pass_env: [("AWS_REGION".into(), "eu".into())].into(),
        state_dir,
        runtime: Some(Runtime { program: "node".into(), major: 22 }),
        supervision: folder.process().supervision,
    };
    assert_eq!(folder.process(), expected);
    assert_eq!(folder.spec().kind, None);
    let list = Folder::with_module("command: [ls, ~, null, '', a b]").var("HOME", "/h");
    assert_eq!(list.process().program, command("ls", &["/h", "null", "", "a b"]));
}

#[test]
fn bundled_remote_and_core_modules() {
    let bundled = Folder::with_module("module: '@lf/text'");
    assert_eq!(bundled.process().program, Program::Bundled(BUNDLE.find("@lf/text").unwrap()));

    let socket = Folder::with_module("url: unix:run/m.sock");
    let address = Address::unix(socket.root.join("externals/m/run/m.sock"));
    assert_eq!(socket.spec().source, Source::Remote { address, ca: None });

    let https = Folder::with_module("url: https://m.example/a?b\nca: ca.pem")
        .file("externals/m/ca.pem", "");
    let address = "https://m.example/a?b".parse().unwrap();
    let ca = Some(https.root.join("externals/m/ca.pem"));
    assert_eq!(https.spec().source, Source::Remote { address, ca });

    let core =
        Folder::with_module("command: a\nkind: core\nslot: loopGuard\nsettings: {n: 1}").spec();
    assert_eq!((core.kind, core.slot), (Some(Kind::Core), Some(Slot::LoopGuard)));
    assert_eq!(core.settings, [("n".into(), "1".into())].into());
}

#[test]
fn each_mistake_gives_exactly_one_problem() {
    for (keys, problem) in [
        ("", "add one of command, module, url"),
        ("command: a\nurl: unix:/a", ":3: url: conflicts with `command`"),
        ("command: []", ":2: command: names no program"),
        ("command: ''", "names no program"),
        ("command: a 'b", "missing closing quote"),
        ("command:\n- a\n- [b]", ":4: command[1]: expected a single value"),
        ("command: [a, \"\\0\"]", "command[1]: holds a NUL byte"),
        ("module: '@lf/acme_crm'", "did you mean `@lf/acme-crm`?"),
        ("module: text", "did you mean `@lf/text`?"),
        ("module: bogus", "expected one of @lf/acme-crm, "),
        ("module: ./server.rb", ".cts and .py files"),
        ("module: @lf/text", "quote text that starts with"),
        ("url: unix:a.sock\nruntime: node 22", "runtime: does not apply to a module with `url`"),
        ("url: ftp://a", "url: an address starts with"),
        ("url: unix:/a\nenv: {A: b}", "env: does not apply to a module with `url`"),
        ("url: unix:/a\npassEnv: [A]", "passEnv: does not apply"),
        ("url: unix:/a\nca: lf-external.yaml", "ca: applies only to an https://"),
        ("url: https://a.example\nca: .", "not a regular file"),
        ("command: a\nca: x", "ca: does not apply"),
        ("command: a\nenv: {A=B: c}", "env.A=B: not a variable's name"),
        ("command: a\nenv: {A: \"\\0\"}", "env.A: holds a NUL byte"),
        ("command: a\nenv: [A=b]", "env: expected a mapping"),
        ("command: a\npassEnv: [AWS_*]", "passEnv[0]: not a variable's name"),
        ("command: a\npass_env: [A]", "did you mean `passEnv`?"),
        ("command: a\nflavour: 2", "flavour: unknown key; expected one of name,"),
        ("command: a\nruntime: node", "such as `node 22`"),
        ("command: a\nkind: Core\nslot: store", "kind: unknown value `Core`; did you mean `core`?"),
        ("command: a\nkind: core\nslot: attic", "expected one of store, limiter"),
        ("command: a\nslot: store", "slot: applies only to `kind: core`"),
        ("command: a\nkind: plugin\nsettings: {a: b}", "settings: applies only"),
        ("command: a\nprotocol: 3", "reads adapter protocol 2, not `3`"),
        ("command: a\ncallTimeout: 0ms", "must be more than zero"),
        ("command: a\nafter: [m]", "m -> m"),
        ("command: a\nafter: [nope]", ":3: after[0]: no module is named `nope`"),
    ] {
        Folder::with_module(keys).refuses(&[problem]);
    }
}

#[test]
fn names_are_required_valid_and_unique() {
    Folder::new("")
        .module("a", "command: a")
        .module("b", "name: My-Crm\ncommand: a\nbogus: 1")
        .module("c", "name: crm\ncommand: a")
        .module("d", "command: a\nname: crm")
        .refuses(&[
            "a/lf-external.yaml: `name` is missing",
            "b/lf-external.yaml:1: name: `My-Crm` is not a valid name",
            "b/lf-external.yaml:3: bogus: unknown key",
            "d/lf-external.yaml:2: name: `crm` is taken by externals/c/lf-external.yaml",
        ]);
}

fn graph(modules: &[(&str, &str)]) -> Folder {
    modules.iter().fold(Folder::new(""), |folder, (name, after)| {
        folder.module(name, &format!("name: {name}\ncommand: a\nafter: [{after}]"))
    })
}

#[test]
fn dependencies_come_first() {
    let folder = graph(&[("a", "c, d"), ("b", ""), ("c", "d"), ("d", ""), ("e", "a")]);
    assert_eq!(folder.names(), ["d", "c", "a", "b", "e"]);
}

#[test]
fn each_cycle_is_shown_once_and_its_dependants_are_not_blamed() {
    graph(&[("a", "b"), ("b", "c"), ("c", "d"), ("d", "b"), ("x", "y"), ("y", "x")])
        .refuses(&["d -> b -> c -> d;", "y -> x -> y;"]);
}

#[test]
fn a_broken_module_is_not_also_reported_as_unknown() {
    let folder = graph(&[("app", "store")]).module("db", "name: store\ncommand: 'a");
    folder.refuses(&["invalid YAML"]);
    folder.module("db", "nam: store\ncommand: a").refuses(&["`name` is missing", "unknown key"]);
    graph(&[("app", "stor")])
        .module("db", "name: store\ncommand: 'a")
        .refuses(&["did you mean `store`?", "invalid YAML"]);
}

#[test]
fn inspecting_keeps_a_module_whose_command_can_still_be_checked() {
    let (project, problems) = Folder::with_module("command: a\nbogus: 1").inspect();
    assert_eq!((project.modules.len(), problems.len()), (1, 1));
    let location = Folder::new("bogus: 1");
    assert!(Project::load(&location.location(), BUNDLE).is_err());
}

#[test]
fn folders_may_be_links_and_other_things_are_skipped() {
    let folder = Folder::new("")
        .file("elsewhere/lf-external.yaml", "name: linked\ncommand: a")
        .module(".hidden", "nonsense")
        .file("externals/README.md", "")
        .file("externals/library/index.js", "")
        .file("externals/slip/lf-externals.yaml", "");
    symlink("../elsewhere", folder.root.join("externals/link")).unwrap();
    assert_eq!(folder.names(), ["linked"]);
    assert_eq!(folder.spec().dir, folder.root.join("elsewhere"));
    let notices = folder.load().notices;
    assert!(
        matches!(&notices[..], [notice] if notice.contains("slip/lf-externals.yaml: skipped")),
        "{notices:?}"
    );
    symlink("gone", folder.root.join("externals/dangling")).unwrap();
    folder.refuses(&["externals/dangling: cannot follow it"]);
}

#[test]
fn a_chain_of_a_thousand_modules_loads_in_order() {
    let names: Vec<_> = (0..1000).map(|n| format!("m{n:03}")).collect();
    let after = names[1..].iter().map(String::as_str).chain([""]);
    let folder = graph(&names.iter().map(String::as_str).zip(after).collect::<Vec<_>>());
    assert!(folder.names().iter().eq(names.iter().rev()));
}
