//! The folder of sockets, or one socket, is deleted or taken under a running host.

use std::fs;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use serde_json::Value;

use crate::harness::{Host, Project, eventually, procfs, wait_for};

fn path(text: &Value) -> PathBuf {
    text.as_str().unwrap().into()
}

/// Waits, without calling any module, until `shop` has been replaced and commands work.
fn assert_recovers(project: &Project, host: &Host, damage: impl FnOnce()) {
    let old = project.rogues.alive("shop");
    damage();
    eventually("the module is replaced", || {
        !old.iter().copied().any(procfs::is_alive) && !project.rogues.alive("shop").is_empty()
    });
    eventually("commands work", || project.lf("status").status.success());
    project.lf("call shop inspect").exits(0);
    assert!(host.process.is_running());
}

fn shop() -> Project {
    Project::new().rogue_with("shop", &[], "health: {every: 1h}")
}

#[test]
fn every_socket_comes_back_each_time_the_runtime_folder_is_deleted() {
    let project = shop();
    let host = project.up();
    let socket = host.status()["socket"].take();

    for _ in 0..2 {
        assert_recovers(&project, &host, || fs::remove_dir_all(project.runtime_folder()).unwrap());
    }

    assert_eq!(host.status()["socket"], socket);
    project.lf("down").exits(0);
    assert_eq!(project.sockets(), 0);
}

#[test]
fn a_modules_socket_comes_back_with_no_call() {
    let project = shop();
    let host = project.up();
    let socket = path(&host.inspect("shop")["env"]["MODULE_SOCKET"]);
    assert_recovers(&project, &host, || fs::remove_file(socket).unwrap());
}

#[test]
fn the_control_socket_is_taken_back_and_nothing_else_is_disturbed() {
    let project = shop();
    let host = project.up();
    let (socket, module) = (path(&host.status()["socket"]), host.pid_of("shop"));
    let call = host.hold(&project, "shop", "done");

    fs::remove_file(&socket).unwrap();
    eventually("it listens again", || UnixStream::connect(&socket).is_ok());
    let other = project.runtime_folder().join("other.sock");
    let _other = UnixListener::bind(&other).unwrap();
    fs::rename(other, &socket).unwrap();
    eventually("it has the name again", || {
        host.process.stderr().matches("listening again").count() == 2
    });

    assert_eq!(host.pid_of("shop"), module);
    project.rogues.open("done");
    call.response().result();
}

#[test]
fn the_sockets_move_when_their_folders_name_is_taken() {
    let project = shop();
    let spare = project.home();
    let project = project.env("TMPDIR", spare.to_str().unwrap());
    let host = project.up();
    let folder = path(&host.status()["socket"]).parent().unwrap().to_owned();
    let theirs = project.path("theirs");
    fs::create_dir(&theirs).unwrap();

    assert_recovers(&project, &host, || {
        // The host may create the folder again before the link is made.
        wait_for("the name is taken", || {
            fs::remove_dir_all(&folder).ok()?;
            std::os::unix::fs::symlink(&theirs, &folder).ok()
        });
    });

    let socket = path(&project.host_file().unwrap()["socket"]);
    assert!(socket.starts_with(spare));
    project.lf("down").exits(0);
    assert!(!socket.parent().unwrap().exists());
    assert_eq!(theirs.read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs Node and Python"]
fn modules_on_a_kit_outlive_the_deletion_of_the_unpacked_kit() {
    let project = Project::new();
    for language in ["node", "python"] {
        project.lf(&format!("new on_{language} --lang {language}")).exits(0);
    }
    let _host = project.up();

    project.sh("rm -r .lf/externals/*/.lf-kit-*");

    for module in ["on_node", "on_python"] {
        project.lf(&format!("call {module} listEntryPoints")).exits(0);
        project.lf(&format!("restart {module}")).exits(0);
    }
}
