//! `lf up --watch`.

use std::fs::{self, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use serde_json::json;

use crate::harness::{Host, Project, assert_mentions, assert_omits, eventually, repository};

/// The module `witness` exists only to be edited: see [`catch_up`].
fn project() -> Project {
    Project::new().rogue("witness", &[])
}

fn watch(project: &Project) -> Host {
    Host::adopt(project, project.spawn("up --watch")).started()
}

/// Asserts that `edit` has the one process of `module` replaced.
#[track_caller]
fn replaces(host: &Host, module: &str, edit: impl FnOnce()) {
    let old = host.pid_of(module).as_raw();
    edit();
    eventually(&format!("`{module}` is replaced"), || {
        let status = host.module(module);
        let pids = status["pids"].as_array().unwrap();
        status["state"] == "ready" && pids.len() == 1 && pids[0] != old
    });
}

/// Returns once the host has acted on every earlier edit.
#[track_caller]
fn catch_up(project: &Project, host: &Host) {
    replaces(host, "witness", || project.write("externals/witness/main.py", "edited"));
}

#[track_caller]
fn runs(host: &Host, expected: &[&str]) {
    eventually(&format!("just {expected:?} are ready"), || {
        let status = host.status();
        let modules = status["modules"].as_array().unwrap();
        modules.iter().map(|module| module["name"].as_str().unwrap()).eq(expected.iter().copied())
            && modules.iter().all(|module| module["state"] == "ready")
    });
}

fn append(project: &Project, file: &str, line: &str) {
    project.write(file, &format!("{}{line}\n", project.read(file)));
}

fn is_watched(host: &Host, folder: &Path) -> bool {
    let inode = format!(" ino:{:x} ", folder.metadata().unwrap().ino());
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", host.process.pid())).unwrap();
    let mut infos = descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    infos.any(|info| info.contains(&inode))
}

#[test]
fn an_edit_restarts_only_its_module_however_it_is_saved() {
    let project = project().rogue("shop", &[]);
    let host = watch(&project);
    let file = "externals/shop/main.js";

    replaces(&host, "shop", || project.write(file, "new"));
    replaces(&host, "shop", || project.write(file, "old"));
    for _ in 0..3 {
        replaces(&host, "shop", || {
            project.write("externals/shop/main.js.tmp", "new");
            fs::rename(project.path("externals/shop/main.js.tmp"), project.path(file)).unwrap();
        });
    }
    replaces(&host, "shop", || fs::remove_file(project.path(file)).unwrap());

    assert_eq!(project.rogues.started("shop").len(), 7);
    assert_eq!(project.rogues.started("witness").len(), 1);
    host.process.logged("externals/shop/main.js has changed; restarting");
}

#[test]
fn folders_are_followed_as_they_come_move_and_go() {
    let project = project().rogue("shop", &[]);
    let host = watch(&project);
    let path = |path: &str| project.path(&format!("externals/shop/{path}"));

    replaces(&host, "shop", || project.write("externals/shop/lib/deep/a.py", "1"));
    replaces(&host, "shop", || fs::rename(path("lib"), path("src")).unwrap());
    replaces(&host, "shop", || fs::write(path("src/deep/a.py"), "2").unwrap());
    replaces(&host, "shop", || fs::remove_dir_all(path("src")).unwrap());
    replaces(&host, "shop", || project.write("externals/shop/src/deep/a.py", "3"));
}

#[test]
fn reads_droppings_and_ignored_folders_do_nothing() {
    let project = project().rogue("shop", &[]);
    let ignored = [".git", ".venv", "node_modules", "target", "lib/__pycache__", "../../.lf"];
    let write = |file: &str| project.write(&format!("externals/shop/{file}"), "text");
    let fill = || ignored.iter().for_each(|folder| write(&format!("{folder}/a.js")));
    fill();
    write("main.js");
    symlink(".", project.path("externals/shop/cycle")).unwrap();
    let host = watch(&project);
    let watched = |folder| is_watched(&host, &project.path("externals/shop").join(folder));
    assert!(watched("lib"));
    // Every host watches its state folder, to notice a loss.
    assert_eq!(ignored.map(watched), [false, false, false, false, false, true]);

    fill();
    [".main.js.swp", "main.js~", ".#main.js", "4913", "data.json"].into_iter().for_each(write);
    project.read("externals/shop/main.js");
    project.read("lf.yaml");
    catch_up(&project, &host);

    assert_omits(host.process.logged("main.py has changed"), &["shop/", "reload"]);
    assert_eq!(project.rogues.started("shop").len(), 1);
}

#[test]
fn the_state_folder_is_ignored_even_within_a_module() {
    let project = project().rogue("shop", &[]).config("stateDir: externals/shop/state");
    let up = project.spawn("up --watch");
    up.line_after("listening unix:");

    project.write("externals/shop/state/a.js", "text");
    project.write("externals/shop/z.js", "text");

    assert_omits(up.logged("shop/z.js has changed"), &["a.js"]);
}

#[test]
fn globs_replace_the_default_and_follow_a_reload() {
    let project =
        project().rogue_with("shop", &[], "watch: ['../../common/*.txt', target/debug/a]");
    let host = watch(&project);

    replaces(&host, "shop", || project.write("common/a.txt", "1"));
    replaces(&host, "shop", || project.write("externals/shop/target/debug/a", "1"));
    replaces(&host, "shop", || fs::remove_dir_all(project.path("externals/shop/target")).unwrap());
    replaces(&host, "shop", || project.write("externals/shop/target/debug/a", "2"));
    project.write("externals/shop/main.js", "1");
    project.write("externals/shop/target/debug/a.d", "1");
    catch_up(&project, &host);
    assert_eq!(project.rogues.started("shop").len(), 5);

    let file = "externals/shop/lf-external.yaml";
    project.write("other/a.txt", "1");
    replaces(&host, "shop", || project.write(file, &project.read(file).replace("common", "other")));
    replaces(&host, "shop", || project.write("other/a.txt", "2"));
    project.write("common/a.txt", "2");
    catch_up(&project, &host);
    assert_eq!(project.rogues.started("shop").len(), 7);
}

#[test]
fn a_program_in_the_folder_is_watched_and_so_is_its_mode() {
    let project = Project::new().module("shop", "command: ./serve\nrestart: never");
    let script = format!("#!/bin/sh\nexec {}\n", shell_words::join(project.rogues.rogue(&[])));
    project.write("externals/shop/serve", &script);
    let host = watch(&project);
    host.wait_for_state("shop", "failed");

    fs::set_permissions(project.path("externals/shop/serve"), Permissions::from_mode(0o755))
        .unwrap();

    host.wait_for_state("shop", "ready");
    replaces(&host, "shop", || append(&project, "externals/shop/serve", "# edited"));
}

#[test]
fn configuration_is_reloaded_and_a_broken_file_changes_nothing() {
    let project = project().rogue("shop", &[]);
    let host = watch(&project);
    let good = project.read("lf.yaml");

    append(&project, "lf.yaml", "callTimout: 5");
    assert_mentions(host.process.logged("callTimout"), &["lf.yaml has changed", "nothing was"]);
    catch_up(&project, &host);
    assert_eq!(project.rogues.started("shop").len(), 1);

    replaces(&host, "shop", || project.write("lf.yaml", &format!("{good}callTimeout: 50")));
}

#[test]
fn code_and_configuration_that_change_together_replace_a_module_once() {
    let project = project().rogue("shop", &[]);
    let host = watch(&project);
    let file = project.read("externals/shop/lf-external.yaml");
    project.write("next/lf-external.yaml", &format!("{file}env: {{COLOUR: red}}"));
    project.write("next/main.js", "new");

    replaces(&host, "shop", || {
        let (next, shop) = (project.path("next"), project.path("externals/shop"));
        let (here, exchange) = (nix::fcntl::AT_FDCWD, nix::fcntl::RenameFlags::RENAME_EXCHANGE);
        nix::fcntl::renameat2(here, &next, here, &shop, exchange).unwrap();
    });
    catch_up(&project, &host);

    assert_eq!(host.inspect("shop")["env"]["COLOUR"], "red");
    assert_eq!(project.rogues.started("shop").len(), 2);
}

#[test]
fn mending_the_code_applies_the_configuration_that_failed_with_it() {
    let project = project().rogue("shop", &["if=broken:exit=3"]);
    let host = watch(&project);
    let old = host.pid_of("shop");
    project.rogues.open("broken");
    append(&project, "externals/shop/lf-external.yaml", "env: {COLOUR: red}");
    host.process.logged("reload: module `shop`");
    assert_eq!(host.inspect("shop")["pid"], old.as_raw());

    project.rogues.close("broken");
    project.write("externals/shop/main.js", "mended");

    eventually("the new instance answers", || host.inspect("shop")["env"]["COLOUR"] == "red");
}

#[test]
fn a_secrets_file_outside_the_state_folder_is_followed() {
    let project = project().env("LF_SECRETS_FILE", "keys/secrets.yaml");
    project.write("keys/secrets.yaml", "");
    fs::set_permissions(project.path("keys/secrets.yaml"), Permissions::from_mode(0o600)).unwrap();
    let host = watch(&project);

    replaces(&host, "witness", || project.write("keys/secrets.yaml", "w: {module: witness, a: b}"));
}

#[test]
fn modules_come_and_go_with_their_folders_and_links() {
    let project = Project::new();
    let host = watch(&project);

    let project = project.rogue("shop", &[]);
    runs(&host, &["shop"]);

    let command = json!(project.rogues.rogue(&[]));
    project.write("far/bank/lf-external.yaml", &format!("name: bank\ncommand: {command}\n"));
    symlink("../far/bank", project.path("externals/bank")).unwrap();
    runs(&host, &["bank", "shop"]);
    replaces(&host, "bank", || project.write("far/bank/main.rb", "new"));
    replaces(&host, "bank", || append(&project, "far/bank/lf-external.yaml", "env: {A: b}"));

    fs::remove_file(project.path("externals/bank")).unwrap();
    runs(&host, &["shop"]);
    fs::rename(project.path("externals"), project.path("away")).unwrap();
    runs(&host, &[]);
    fs::rename(project.path("away"), project.path("externals")).unwrap();
    runs(&host, &["shop"]);
}

#[test]
fn a_removed_module_is_not_restarted_for_the_loss_of_its_code() {
    let project = project().rogue("shop", &[]);
    project.write("externals/shop/main.js", "code");
    let host = watch(&project);

    fs::rename(project.path("externals/shop"), project.path("away")).unwrap();

    assert_omits(host.process.logged("removed `shop`"), &["restarting"]);
}

#[test]
fn stopped_and_idle_modules_stay_so() {
    let project = project().rogue("shop", &[]).rogue_with("lazy", &[], "start: lazy");
    let host = watch(&project);
    project.lf("stop shop").exits(0);

    project.write("externals/shop/main.js", "new");
    project.write("externals/lazy/main.js", "new");
    catch_up(&project, &host);

    assert_eq!([&host.module("shop")["state"], &host.module("lazy")["state"]], ["stopped", "idle"]);
}

#[test]
fn a_module_in_back_off_is_restarted_by_an_edit() {
    let project = project().rogue("shop", &["if=broken:exit=3"]);
    project.rogues.open("broken");
    let host = watch(&project);
    host.wait_for_state("shop", "backoff");

    project.write("externals/shop/main.js", "still broken");

    host.process.logged("shop/main.js has changed; restarting");
}

#[test]
fn an_edit_during_a_slow_start_is_not_lost() {
    let project = project().rogue("shop", &["if=slow:await=go"]);
    let host = watch(&project);
    project.rogues.open("slow");
    project.write("externals/shop/main.js", "1");
    project.rogues.wait_until_reached("go");

    project.rogues.close("slow");
    project.write("externals/shop/main.js", "2");

    eventually("the third copy answers", || {
        project
            .rogues
            .started("shop")
            .get(2)
            .is_some_and(|pid| host.inspect("shop")["pid"] == pid.as_raw())
    });
}

#[test]
fn an_edit_waits_for_no_drain() {
    let project = project().rogue("shop", &[]).rogue("bank", &[]);
    let host = watch(&project);
    let calls = [host.hold(&project, "shop", "sold"), host.hold(&project, "bank", "paid")];

    fs::rename(project.path("externals/bank"), project.path("away")).unwrap();
    host.wait_for_state("bank", "stopping");
    for edit in ["1", "2"] {
        let serving = host.inspect("shop")["pid"].take();
        project.write("externals/shop/main.js", edit);
        eventually("a new copy answers", || host.inspect("shop")["pid"] != serving);
    }
    catch_up(&project, &host);

    ["sold", "paid"].into_iter().for_each(|gate| project.rogues.open(gate));
    calls.into_iter().for_each(|call| drop(call.response().result()));
}

#[test]
fn a_file_that_never_rests_does_not_put_the_restart_off_for_ever() {
    let project = project();
    let host = watch(&project);

    eventually("it restarts", || {
        project.write("externals/witness/main.py", "again");
        host.module("witness")["restarts"] != 0
    });
}

/// A free port among the thousand from `first`, below those that the system picks for port 0.
fn fixed_port(first: u16) -> u16 {
    let start = first + (std::process::id() % 900) as u16;
    (start..first + 1000).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[test]
fn a_module_on_a_fixed_port_stops_before_its_new_copy_starts() {
    let port = fixed_port(21_000);
    let (steps, keys) = (["web=sick", "if=broken:exit=3"], format!("env: {{PORT: {port}}}"));
    let project = project().rogue_with("shop", &steps, &keys);
    let host = watch(&project);
    let edit = || project.write("externals/shop/main.js", "new");

    replaces(&host, "shop", edit);
    replaces(&host, "shop", || drop(project.lf("restart shop").exits(0)));
    replaces(&host, "shop", || {
        append(&project, "externals/shop/lf-external.yaml", "callTimeout: 50")
    });
    assert_eq!(project.rogues.started("shop").len(), 4);

    project.rogues.open("broken");
    edit();
    host.wait_for_state("shop", "backoff");
    project.rogues.close("broken");
    edit();
    host.wait_for_state("shop", "ready");

    TcpStream::connect(("127.0.0.1", port)).unwrap();
    assert_omits(host.process.logged(&format!("listens on port {port}")), &["in use"]);
}

#[test]
fn copies_overlap_if_the_system_picked_the_port_or_the_module_says_that_they_may() {
    let keys = format!("overlap: true\nenv: {{PORT: {}}}", fixed_port(22_000));
    let project = Project::new().rogue("shop", &["tcp", "if=broken:exit=3"]).rogue_with(
        "bank",
        &["web=sick"],
        &keys,
    );
    let host = watch(&project);
    project.rogues.open("broken");

    for module in ["shop", "bank"] {
        let old = host.pid_of(module);
        assert_mentions(project.lf(&format!("restart {module}")).exits(1).stderr, &["serves on"]);
        assert_eq!(host.inspect(module)["pid"], old.as_raw());
    }
}

#[test]
#[ignore = "needs Node"]
fn nodes_inspector_keeps_its_port_across_edits() {
    let port = fixed_port(23_000);
    let project = Project::new();
    project.lf("new notes --lang node").exits(0);
    let keys = format!("env: {{NODE_OPTIONS: '--inspect=127.0.0.1:{port}'}}");
    append(&project, "externals/notes/lf-external.yaml", &keys);
    let host = watch(&project);

    for _ in 0..2 {
        replaces(&host, "notes", || append(&project, "externals/notes/module.mjs", "// edited"));
        TcpStream::connect(("127.0.0.1", port)).unwrap();
    }
}

#[test]
#[ignore = "needs debugpy, which .ci/run installs"]
fn debugpy_keeps_its_port_across_edits() {
    let port = fixed_port(24_000);
    let project = Project::new();
    project.lf("new notes --lang python").exits(0);
    symlink(repository("target/ci-tools/python"), project.path("externals/notes/.venv")).unwrap();
    let edit = |line: &str| append(&project, "externals/notes/module.py", line);
    edit(&format!("import debugpy; debugpy.listen(('127.0.0.1', {port}))"));
    let host = watch(&project);

    for _ in 0..2 {
        replaces(&host, "notes", || edit("# edited"));
        TcpStream::connect(("127.0.0.1", port)).unwrap();
    }
}
