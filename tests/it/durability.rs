//! Acknowledged writes are kept, and a damaged state file is refused and left unchanged.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{
    Client, Door, Endpoint, LF, Pending, Process, Project, assert_mentions, eventually, in_parallel,
};
use crate::kv::{get, set};

fn shop() -> Project {
    Project::new().rogue("shop", &[])
}

/// Whether the host acknowledged the write before it died.
fn acknowledged(host: &Client, key: &str) -> bool {
    let body = json!({"op": "set", "key": key, "value": key}).to_string();
    let Endpoint::Unix(socket) = &host.endpoint else { panic!("not the control socket") };
    let Ok(stream) = UnixStream::connect(socket) else { return false };
    let request = format!(
        "POST /v1/modules/shop/kv HTTP/1.1\r\nhost: lf\r\nauthorization: Bearer {}\r\n\
         content-length: {}\r\n\r\n{body}",
        host.token.as_ref().unwrap(),
        body.len()
    );
    let mut status = [0; 12];
    let mut pending = Pending(Box::new(stream)).write(request);
    pending.0.read_exact(&mut status).is_ok() && status == *b"HTTP/1.1 200"
}

#[test]
fn a_host_killed_under_writes_has_every_acknowledged_one() {
    let project = shop();
    let kept = Mutex::new(Vec::new());

    for round in 1..=3 {
        let host = project.up();
        let write = |writer| {
            let keys = (0..).map(|n| format!("{round}/{writer}/{n}"));
            for key in keys.take_while(|key| acknowledged(&host, key)) {
                kept.lock().unwrap().push(key);
            }
        };
        let enough = kept.lock().unwrap().len() + 200;
        thread::scope(|scope| {
            scope.spawn(|| in_parallel(16, write));
            eventually("writes are under way", || kept.lock().unwrap().len() >= enough);
            host.process.signal(Signal::SIGKILL);
        });
    }

    let listed = project.lf("kv list shop").exits(0).stdout;
    for key in kept.into_inner().unwrap() {
        assert!(listed.contains(&json!({"key": key, "value": key}).to_string()), "lost {key}");
    }
}

/// Damages a good state file, and asserts that `lf` then refuses it without changing it.
fn assert_refused(damage: impl FnOnce(&mut Vec<u8>), reason: &str) {
    let project = shop();
    project.lf("kv set shop cursor 7").exits(0);
    let file = project.path(".lf/state.db");
    let good = fs::read(&file).unwrap();
    let mut bad = good.clone();
    damage(&mut bad);
    fs::write(&file, &bad).unwrap();

    for command in ["up", "kv set shop cursor 8"] {
        assert_mentions(project.lf(command).exits(1).stderr, &["state.db", reason]);
        assert!(fs::read(&file).unwrap() == bad, "`lf {command}` changed the file");
    }

    assert_eq!(project.rogues.started("shop"), []);
    fs::write(&file, good).unwrap();
    assert_eq!(project.lf("kv get shop cursor").exits(0).stdout, "7\n");
}

#[test]
fn a_state_file_from_a_newer_lf_is_refused_and_untouched() {
    // Where SQLite's header keeps `user_version`.
    assert_refused(|file| file[60..64].copy_from_slice(&999_u32.to_be_bytes()), "newer");
}

#[test]
fn a_corrupt_state_file_is_refused_and_untouched() {
    assert_refused(|file| *file = b"this is no database\n".repeat(100), "corrupt");
    assert_refused(|file| file[4096..].fill(0xA5), "corrupt");
    assert_refused(|file| file.truncate(file.len() / 2), "corrupt");
}

#[test]
#[ignore = "needs `unshare` and the right to mount a tmpfs"]
fn a_full_disk_fails_writes_clearly_and_the_host_recovers_with_the_space() {
    let project = shop().env("LF_API_TOKEN", "the-api-token");
    let mut unshare = project.program("unshare");
    let script = r#"mkdir .lf && mount -t tmpfs -o size=4m,mode=700 tmpfs .lf && exec "$0" up"#;
    let host = Process::spawn(unshare.args(["--mount", "sh", "-c", script, LF]));
    let socket = Endpoint::Unix(host.line_after("listening unix:").into());
    let client = Client { endpoint: socket, token: Some("the-api-token".into()) };
    let kv = Door::kv_route(&client, "shop");
    let disk = PathBuf::from(format!("/proc/{}/root{}", host.pid(), project.path(".lf").display()));
    let value = "v".repeat(50_000);
    set(&kv, "before", &*value);

    let mut ballast = File::create(disk.join("ballast")).unwrap();
    let filled = io::copy(&mut io::repeat(0).take(8 << 20), &mut ballast);
    assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
    in_parallel(8, |writer| {
        let write = json!({"op": "set", "key": format!("during/{writer}"), "value": value});
        assert_mentions(kv.refuses(write, 503, "store_failed"), &["full"]);
    });
    assert!(get(&kv, "before")["value"] == value);
    client.inspect("shop");

    ballast.set_len(0).unwrap();
    set(&kv, "after", &*value);

    // The tmpfs goes with the host, so a copy of it shows what reached the disk.
    for name in ["state.db", "state.db-wal"] {
        fs::copy(disk.join(name), project.path(".lf").join(name)).unwrap();
    }
    drop(host);
    let kept = ["after", "before"].map(|key| json!({"key": key, "value": value}).to_string());
    assert!(project.lf("kv list shop").exits(0).stdout.lines().eq(kept));
}
