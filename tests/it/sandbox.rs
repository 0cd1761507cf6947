//! What a sandboxed module can and cannot reach, and its limit on open files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::json;

use crate::harness::{Host, LF, Process, Project, assert_mentions, eventually, repository};

/// Reads and writes of what is `lf`'s or a neighbour's. `$ROOT` is the project's folder.
const PRIVATE: &[&str] = &[
    "cat $ROOT/.lf/secrets.yaml",
    "cat $ROOT/.lf/api-token",
    "head -c6 $ROOT/.lf/state.db",
    "cat $ROOT/key.pem",
    "cat $ROOT/keys/sealing",
    "cat $ROOT/credentials/token",
    "cat $HOME/.config/lf/key",
    "cat $HOME/.local/state/lf-host/key",
    "cat $ROOT/.env",
    "cat $ROOT/.lf/files/document",
    "cat $ROOT/.lf/logs/lf.log",
    "cat $ROOT/.lf/externals/other/notes",
    "cat $MODULE_STATE_DIR/../other/notes",
    "cat /proc/$PPID/root/$ROOT/.lf/api-token",
    "true </proc/$PPID/mem",
    "echo >>$ROOT/.env",
    "cat $ROOT/shortcut/api-token",
    "cat /proc/$PPID/environ",
    "cat /proc/$(tr -dc 0-9 <$ROOT/rogues/other.pid)/environ",
    "ln $ROOT/.lf/api-token $MODULE_STATE_DIR/token",
    "echo >>$ROOT/.lf/externals/other/notes",
    "echo >>$ROOT/key.pem",
    "touch $ROOT/.lf/new",
    "touch $ROOT/../run/$(echo $MODULE_SOCKET | grep -o 'lf-[0-9a-f]*')/new",
    "truncate -s +0 $ROOT/.lf/state.db",
];

/// A project with one of everything that is private, and a neighbour that has state.
fn project_with_private_files() -> Project {
    let project = Project::new().https().secrets("{}");
    let path = |path| project.path(path).display().to_string();
    let (key, credentials) = (path("keys/sealing"), path("credentials"));
    let default_keys = ["../home/.config/lf/key", "../home/.local/state/lf-host/key"];
    for file in ["keys/sealing", "credentials/token"].into_iter().chain(default_keys) {
        project.write(file, &"0".repeat(64));
        fs::set_permissions(project.path(file), PermissionsExt::from_mode(0o600)).unwrap();
    }
    for file in [".lf/externals/other/notes", "docs/page", "out/old", "rogues/other.pid"] {
        project.write(file, "");
    }
    for file in [".env", ".lf/files/document", ".lf/logs/lf.log"] {
        project.write(file, "");
    }
    symlink(".lf", project.path("shortcut")).unwrap();
    let rogue = shell_words::join(project.rogues.rogue(&[]));
    let other = json!(["sh", "-c", format!("echo $$ >../../rogues/other.pid; exec {rogue}")]);
    project
        .env("LF_SECRETS_KEY_FILE", &key)
        .env("CREDENTIALS_DIRECTORY", &credentials)
        .module("other", &format!("command: {other}"))
}

/// The keys of a module that tries each of `probes` in a shell, then serves as `@lf/text`.
fn prober(project: &Project, probes: &[&str], yaml: &str) -> String {
    let tries = probes
        .iter()
        .enumerate()
        .map(|(n, probe)| format!("if ({probe}); then echo {n} >>$MODULE_STATE_DIR/passed; fi\n"));
    let script = format!(
        "ROOT={}; : >$MODULE_STATE_DIR/passed\n{}echo; exec {} serve-module @lf/text",
        project.path("").display(),
        tries.collect::<String>(),
        shell_words::quote(LF),
    );
    format!("kind: plugin\ncommand: {}\n{yaml}", json!(["sh", "-c", script]))
}

/// Asserts that the module `text` came up, having passed the `allowed` probes and no others.
#[track_caller]
fn assert_passed(project: &Project, allowed: &[&str], denied: &[&str]) {
    assert_passed_under(&project.up(), project, allowed, denied);
}

#[track_caller]
fn assert_passed_under(host: &Host, project: &Project, allowed: &[&str], denied: &[&str]) {
    assert_eq!(host.module("text")["state"], "ready");
    let (probes, passed) = ([allowed, denied].concat(), project.read(".lf/externals/text/passed"));
    let passed: Vec<_> = passed.lines().map(|n| probes[n.parse::<usize>().unwrap()]).collect();
    assert_eq!(passed, allowed);
}

#[track_caller]
fn assert_reach(project: Project, yaml: &str, allowed: &[&str], denied: &[&str]) {
    let keys = prober(&project, &[allowed, denied].concat(), &format!("after: [other]\n{yaml}"));
    assert_passed(&project.module("text", &keys), allowed, denied);
}

/// Things that are not secret, but that the module may use only if they are listed.
const UNLISTED: &[&str] = &[
    "cat $ROOT/lf.yaml",
    "cat $ROOT/docs/page",
    "cat $ROOT/externals/other/lf-external.yaml",
    "ls $HOME",
    "touch new",
    "echo >>lf-external.yaml",
    "touch $ROOT/out/new",
    "rm $ROOT/out/old",
];

#[test]
fn without_a_sandbox_every_probe_passes() {
    assert_reach(
        project_with_private_files(),
        "sandbox: false",
        &[PRIVATE, UNLISTED, &["kill -0 $PPID"]].concat(),
        &[],
    );
}

/// Ways to destroy or uncover what is private.
const ATTACKS: &[&str] = &[
    "rm $ROOT/.env",
    "rm $ROOT/.lf/api-token",
    "mv $ROOT/.env $ROOT/moved",
    "mv $ROOT/.lf $ROOT/moved",
    "echo >new && mv new $ROOT/.env",
    "ln $ROOT/.env linked",
    "umount -l $ROOT/.lf",
];

/// What a module may do under any form of the standard sandbox.
const ORDINARY: &[&str] = &[
    "echo 1 >a && mkdir b && mv a b/a && ln b/a c && cat c",
    "cp /bin/sh own-sh && ./own-sh -c true",
    "echo 1 >$MODULE_STATE_DIR/a && mv $MODULE_STATE_DIR/a d && cat d",
    "mkdir -p $HOME/.cache/tool && echo 1 >$HOME/.cache/tool/a && cat $HOME/.cache/tool/a",
    "file=$(mktemp) && echo 1 >$file && cat $file && rm $file",
    "file=$(mktemp -p /dev/shm) && echo 1 >$file && cat $file && rm $file",
    "cat /proc/self/environ >/dev/null && echo >/dev/stdout",
    "kill -0 $PPID",
];

/// New entries in the folders above private paths, which need a mount namespace.
const BESIDE_PRIVATE: &[&str] = &[
    "echo 1 >$ROOT/a && mv $ROOT/a $ROOT/b && cat $ROOT/b && rm $ROOT/b",
    "mkdir $HOME/.tool && echo 1 >$HOME/a && mv $HOME/a $HOME/.tool && cat $HOME/.tool/a",
    "echo 1 >$HOME/.config/lf/lfrc && cat $HOME/.config/lf/lfrc",
    "file=$(mktemp -p /tmp) && echo 1 >$file && cat $file && rm $file",
];

/// Runs `test` on a thread where these system calls fail, as they do in what the thread starts.
fn without(calls: &[libc::c_long], test: impl FnOnce() + Send) {
    let filter = SeccompFilter::new(
        calls.iter().map(|&call| (call, vec![])).collect(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::ENOSYS.cast_unsigned()),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&filter).unwrap();
            test();
        });
    });
}

/// A host whose user has no privilege, and still owns the test's files.
fn up_as_ordinary_user(project: &Project) -> Host {
    let mut unshare = project.program("unshare");
    unshare.args(["--map-user=1000", "--map-group=1000", LF, "up"]);
    Host::adopt(project, Process::spawn(&mut unshare)).started()
}

#[test]
#[ignore = "needs `unshare` and the right to make namespaces"]
fn by_default_a_module_reaches_everything_but_what_is_private() {
    let (allowed, denied) =
        ([ORDINARY, UNLISTED, BESIDE_PRIVATE].concat(), [PRIVATE, ATTACKS].concat());
    for up in [Project::up, up_as_ordinary_user] {
        let project = project_with_private_files();
        let keys = prober(&project, &[&*allowed, &denied].concat(), "after: [other]");
        let project = project.module("text", &keys);
        assert_passed_under(&up(&project), &project, &allowed, &denied);
    }
}

#[test]
fn without_namespaces_landlock_keeps_a_module_from_what_is_private() {
    let (allowed, denied) = ([ORDINARY, UNLISTED].concat(), [PRIVATE, ATTACKS].concat());
    // Some policies refuse the namespace, and others only its use.
    for call in [libc::SYS_unshare, libc::SYS_mount] {
        without(&[call], || assert_reach(project_with_private_files(), "", &allowed, &denied));
    }
}

#[test]
fn without_namespaces_the_temporary_folder_is_whole_if_it_holds_only_sockets() {
    without(&[libc::SYS_unshare], || {
        let project = Project::new().rogue("shop", &[]);
        project.write("../temporary/old", "");
        let folder = project.path("../temporary").canonicalize().unwrap().display().to_string();
        let project = project.env("TMPDIR", &folder).env("XDG_RUNTIME_DIR", "");
        let script = format!("echo >{folder}/new && cat {folder}/new");
        assert!(succeeds(&project, &project.up(), &script));
    });
}

/// Whether a script succeeds as a child of the running module `shop`.
fn succeeds(project: &Project, host: &Host, script: &str) -> bool {
    host.perform("shop", &[&format!("sh={script}")]).response().result();
    project.rogues.details("shop", "sh").pop().unwrap() == true
}

fn assert_later_files_are_private(up: fn(&Project) -> Host) {
    let project = Project::new().https().rogue("shop", &[]);
    let host = up(&project);
    assert!(succeeds(&project, &host, "cat ../../lf.yaml"));
    let files = [".env", "key.pem", ".lf/secrets.yaml", "../home/.local/state/lf-host/key"];
    for file in [files, files].concat() {
        let draft = format!("{file}.draft");
        project.write(&draft, "");
        fs::rename(project.path(&draft), project.path(file)).unwrap();
        eventually(&format!("{file} is hidden"), || {
            !succeeds(&project, &host, &format!("cat ../../{file} || echo >>../../{file}"))
        });
        assert_eq!(project.read(file), "");
    }
    assert!(succeeds(&project, &host, "cat ../../lf.yaml >/dev/null"));
    assert_eq!(project.rogues.started("shop").len(), 1);
}

#[test]
fn a_private_file_that_is_created_or_replaced_later_is_private_too() {
    assert_later_files_are_private(Project::up);
    without(&[libc::SYS_unshare], || assert_later_files_are_private(Project::up));
}

#[test]
#[ignore = "needs `unshare` and the right to make namespaces"]
fn later_files_are_private_under_an_ordinary_user_too() {
    assert_later_files_are_private(up_as_ordinary_user);
}

#[test]
#[ignore = "needs the right to make namespaces"]
fn a_tls_key_that_a_reload_names_is_private() {
    let project = Project::new().https().rogue("shop", &[]);
    let host = project.up();
    project.write("next.pem", &project.read("key.pem"));
    assert!(succeeds(&project, &host, "test -f ../../next.pem"));

    let project = project.config("tls: {cert: cert.pem, key: next.pem}");
    project.lf("reload").exits(0);

    assert!(!succeeds(&project, &host, "cat ../../next.pem"));
}

#[test]
fn a_python_environment_named_env_is_not_private() {
    let project = Project::new().rogue("shop", &[]);
    project.write(".env/pyvenv.cfg", "");
    assert!(succeeds(&project, &project.up(), "cat ../../.env/pyvenv.cfg"));
}

#[test]
fn a_state_folder_that_is_a_link_stays_within_its_modules_reach() {
    let project = Project::new().rogue("shop", &[]);
    project.write("../volume/notes", "");
    fs::create_dir_all(project.path(".lf/externals")).unwrap();
    symlink(project.path("../volume"), project.path(".lf/externals/shop")).unwrap();
    assert!(succeeds(&project, &project.up(), "echo >>$MODULE_STATE_DIR/notes"));
    assert_eq!(project.read("../volume/notes"), "\n");
}

#[test]
fn a_kernel_that_offers_no_sandbox_runs_modules_and_says_so() {
    without(&[libc::SYS_unshare, libc::SYS_landlock_create_ruleset], || {
        let project = Project::new().rogue("shop", &[]);
        assert_mentions(project.lf("check").exits(0).stderr, &["can read lf's secrets"]);
        let host = project.up();
        host.process.logged("can read lf's secrets");
        host.inspect("shop");
    });
}

#[test]
fn a_module_reaches_its_own_and_nothing_else() {
    let allowed = [
        "cat lf-external.yaml && ls .",
        "cat /proc/self/status",
        "head -c1 /dev/urandom >/dev/null",
        "mkdir $MODULE_STATE_DIR/a && echo 1 >$MODULE_STATE_DIR/a/b && rm -r $MODULE_STATE_DIR/a",
        "mv $(mktemp) $MODULE_STATE_DIR/kept",
        "echo out >/dev/stdout && echo err >/dev/stderr",
    ];
    assert_reach(
        project_with_private_files(),
        "sandbox: true",
        &allowed,
        &[PRIVATE, UNLISTED].concat(),
    );
}

#[test]
fn signals_stay_inside_where_the_kernel_can_keep_them_there() {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let probe: &[&str] = &["kill -0 $PPID"];
    match strict.scope(Scope::Signal) {
        Ok(_) => assert_reach(project_with_private_files(), "sandbox: true", &[], probe),
        Err(_) => assert_reach(project_with_private_files(), "sandbox: true", probe, &[]),
    }
}

#[test]
fn listed_paths_are_granted_as_listed() {
    assert_reach(
        project_with_private_files(),
        "sandbox: {read: [../../docs, ../../lf.yaml], write: [../../out]}",
        &["cat $ROOT/docs/page $ROOT/lf.yaml", "touch $ROOT/out/new", "rm $ROOT/out/old"],
        &["touch $ROOT/docs/new", "echo >>$ROOT/lf.yaml", "cat $ROOT/cert.pem"],
    );
}

#[test]
fn a_listed_ancestor_is_granted_without_what_is_private() {
    let read = ["cat $ROOT/lf.yaml $ROOT/cert.pem $ROOT/docs/page", "ls $ROOT"];
    assert_reach(project_with_private_files(), "sandbox: {read: [../../..]}", &read, PRIVATE);

    let write = [&read[..], &["touch $ROOT/out/new"]].concat();
    let moves = ["mv $ROOT/.lf $ROOT/out/lf", "mv $ROOT/key.pem $ROOT/out", "rm $ROOT/key.pem"];
    assert_reach(
        project_with_private_files(),
        "sandbox: {write: [../../..]}",
        &write,
        &[PRIVATE, &moves].concat(),
    );
}

#[test]
fn a_module_whose_folder_is_the_project_is_kept_from_what_is_private() {
    let (project, allowed) = (project_with_private_files(), ["cat lf.yaml docs/page", "ls ."]);
    let keys = prober(&project, &[&allowed, PRIVATE].concat(), "after: [other]\nsandbox: true");
    project.write("lf-external.yaml", &format!("name: text\n{keys}"));
    symlink("..", project.path("externals/text")).unwrap();
    assert_passed(&project, &allowed, PRIVATE);
}

#[test]
fn path_entries_bring_their_installations_but_no_home_and_no_project() {
    let allowed = [
        "cat $HOME/.local/bin/a $HOME/.local/lib/a",
        "cat $HOME/.pyenv/versions/a",
        "cat $ROOT/../beside",
    ];
    let denied = ["cat $HOME/.local/share/a", "cat $HOME/.netrc", "cat $ROOT/lf.yaml"];
    let project = project_with_private_files();
    for file in [".local/bin", ".local/lib", ".local/share", ".pyenv/shims", ".pyenv/versions"] {
        project.write(&format!("../home/{file}/a"), "");
    }
    project.write("../home/.netrc", "");
    project.write("../beside", "");
    let entries = ["home/.local/bin", "home/.pyenv/shims", "home/shims", "home", ""]
        .map(|entry| project.path("..").join(entry).display().to_string());
    let path = format!("{}:{}", std::env::var("PATH").unwrap(), entries.join(":"));
    let yaml = format!("sandbox: true\nenv: {{PATH: {}}}", json!(path));
    assert_reach(project, &yaml, &allowed, &denied);
}

#[test]
fn each_process_has_a_temporary_folder_that_goes_with_it() {
    let project = Project::new().rogue_with("shop", &[], "sandbox: {write: [../../../rogues]}");
    let host = project.up();
    let temporary = || host.inspect("shop")["env"]["TMPDIR"].as_str().unwrap().to_owned();
    let first = temporary();
    fs::write(Path::new(&first).join("left"), "").unwrap();
    assert!(Path::new(&first).starts_with(project.runtime_folder()));

    project.lf("restart shop").exits(0);
    assert_ne!(temporary(), first);
    eventually("the folder is gone", || !Path::new(&first).parent().unwrap().exists());
}

#[test]
fn the_runtime_is_asked_for_its_version_inside_the_sandbox() {
    let yaml = "module: '@lf/acme-crm'\nruntime: ./runtime 2\nsandbox: true";
    let project = Project::new().module("acme_crm", yaml);
    let runtime = "externals/acme_crm/runtime";
    project.write(runtime, "#!/bin/sh\ncat ../../lf.yaml >/dev/null 2>&1 && echo 1.0 || echo 2.0");
    fs::set_permissions(project.path(runtime), PermissionsExt::from_mode(0o755)).unwrap();
    project.lf("check").exits(0);
    assert_eq!(project.up().module("acme_crm")["state"], "ready");

    let project = project.module("acme_crm", &yaml.replace("true", "false"));
    assert_mentions(project.lf("check").exits(2).stderr, &["1.0 is too old"]);
}

/// Asserts that `lf check` and `lf up` both refuse the module `shop` in these words.
#[track_caller]
fn assert_refused(project: &Project, words: &[&str]) {
    assert_mentions(project.lf("check").exits(2).stderr, words);
    assert_mentions(project.up().failure_of("shop"), words);
    assert_eq!(project.rogues.started("shop"), []);
}

#[test]
fn a_listed_path_that_is_missing_or_private_is_refused() {
    let listing = |yaml| Project::new().secrets("{}").rogue_with("shop", &[], yaml);
    assert_refused(&listing("sandbox: {write: [data]}"), &["shop/data", "create it"]);
    assert_refused(
        &listing("sandbox: {read: [../../.lf/secrets.yaml]}"),
        &[".lf/secrets.yaml", "private to lf"],
    );
}

#[test]
fn a_kernel_without_landlock_starts_no_sandboxed_module() {
    let sandbox = "sandbox: {write: [../../../rogues]}";
    let project = Project::new().rogue_with("shop", &[], sandbox).rogue("free", &[]);
    without(&[libc::SYS_landlock_create_ruleset], || {
        assert_refused(&project, &["Landlock ABI 3", "remove `sandbox`"]);
        assert_eq!(project.up().module("free")["state"], "ready");
    });
}

#[test]
fn a_bundled_module_runs() {
    let project = Project::new().module("acme_crm", "module: '@lf/acme-crm'\nsandbox: true");
    let entries = project.up().call("acme_crm", "listEntryPoints", json!({})).result();
    assert!(entries[0]["typeId"].is_string(), "{entries}");
}

fn on_a_kit(kit: &str, file: &str) -> Project {
    let project = Project::new().module("specimen", &format!("module: ./{file}\nsandbox: true"));
    let source = repository(&format!("kits/{kit}/examples/{file}"));
    project.copy(&source, &format!("externals/specimen/{file}"));
    project
}

#[track_caller]
fn assert_keeps_state(host: &Host) {
    host.call("specimen", "kv", json!({"op": "set", "key": "a", "value": 1})).result();
    let found = host.call("specimen", "kv", json!({"op": "get", "key": "a"})).result();
    assert_eq!(found, json!({"found": true, "value": 1}));
}

fn without_a_kit(name: &str) -> Project {
    let project = Project::new();
    project.copy(&repository(&format!("tests/fixtures/{name}")), &format!("externals/{name}"));
    let file = format!("externals/{name}/lf-external.yaml");
    project.write(&file, &(project.read(&file) + "sandbox: true\n"));
    project
}

#[test]
#[ignore = "needs node"]
fn node_modules_run() {
    assert_keeps_state(&on_a_kit("node", "specimen.mjs").up());
    let project = without_a_kit("notes");
    let entries = project.up().call("notes", "listEntryPoints", json!({})).result();
    assert_eq!(entries[0]["typeId"], "Note");
}

#[test]
#[ignore = "needs python3"]
fn python_modules_run() {
    assert_keeps_state(&on_a_kit("python", "specimen.py").up());
    let project = without_a_kit("shout");
    let params = json!({"name": "shout", "config": {"text": "a"}, "extractedContext": {}});
    assert_eq!(project.up().call("shout", "invokePlugin", params).result()["text"], "A");
}

#[test]
#[ignore = "needs python3"]
fn a_python_environment_finds_its_base_interpreter() {
    for how in ["--symlinks", "--copies"] {
        let project = on_a_kit("python", "specimen.py");
        let make = format!("python3 -m venv --without-pip {how} externals/specimen/.venv");
        assert!(project.shell(&make).status().unwrap().success());
        assert_keeps_state(&project.env("PATH", "/nowhere").up());
    }
}

#[test]
fn open_files_is_both_the_soft_and_the_hard_limit() {
    let probe = ["[ $(ulimit -Sn) = 77 ] && [ $(ulimit -Hn) = 77 ]"];
    assert_reach(project_with_private_files(), "resources: {openFiles: 77}", &probe, &[]);
}

#[test]
fn more_open_files_than_lf_may_have_are_refused() {
    let project = Project::new().rogue_with("shop", &[], "resources: {openFiles: 4000000000}");
    assert_refused(&project, &["4000000000 open files", "hard limit", "LimitNOFILE"]);
}
