//! A store that cannot write makes the host unready until it can, and one bad write fails alone.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::postgres::{CORE, Schema};
use crate::harness::{
    Client, Door, Endpoint, Host, Process, Project, Spy, assert_mentions, assert_omits, eventually,
};
use crate::kv::{get, set};
use crate::outbound::peers::{SECRET, Shop};
use crate::outbound::{EMIT, emit, event, listed, numbers};

const UNREADY: &str = "not ready until the store takes writes";

fn write(key: &str, size: usize) -> Value {
    json!({"op": "set", "key": key, "value": "v".repeat(size)})
}

fn readiness(host: &Client) -> u16 {
    host.request("GET", "/readyz", "").status
}

/// Runs `lf` where no file may grow past 512,000 bytes.
fn size_limited(project: &Project, args: &str) -> Process {
    Process::spawn(&mut project.shell(&format!("ulimit -f 1000 && exec $LF {args}")))
}

#[test]
fn a_file_size_limit_fails_writes_and_the_host_lives_and_says_so() {
    let project = Project::new().rogue("shop", &[]);
    let host = Host::adopt(&project, size_limited(&project, "up")).started();
    let kv = Door::kv_route(&host, "shop");

    let is_refused = |key: &String| kv.post(write(key, 20_000)).status != 200;
    let refused = (0..30).map(|number| number.to_string()).find(is_refused).unwrap();

    assert_mentions(kv.refuses(write(&refused, 20_000), 503, "store_failed"), &["ulimit -f"]);
    assert_omits(host.request("GET", "/readyz", "").expect(503).body, &["state.db"]);
    assert_mentions(project.lf("status").exits(0).stdout, &["takes no writes", "state.db"]);
    assert_eq!(host.process.logged(UNREADY).matches(UNREADY).count(), 1);
    assert_eq!(get(&kv, "0")["found"], true);

    let module = fs::read_to_string(format!("/proc/{}/status", host.pid_of("shop"))).unwrap();
    let ignored = module.lines().find_map(|line| line.strip_prefix("SigIgn:\t")).unwrap();
    assert_eq!(u64::from_str_radix(ignored, 16).unwrap() >> (nix::libc::SIGXFSZ - 1) & 1, 0);
}

#[test]
fn a_file_size_limit_fails_an_export_and_rotates_the_log() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    for key in ["a", "b", "c"] {
        Door::kv_route(&host, "shop").ask(write(key, 200_000));
    }
    project.write("backup.jsonl", "the last backup");
    let failure = size_limited(&project, "store export backup.jsonl").wait().exits(1).stderr;
    assert_mentions(failure, &["too large"]);
    assert_eq!(project.read("backup.jsonl"), "the last backup");

    let project = Project::new().rogue("shop", &["say=a new line"]);
    project.write(".lf/logs/lf.log", &"earlier\n".repeat(64_000));
    size_limited(&project, "up -d").wait().exits(0);
    project.lf("down").exits(0);
    assert_mentions(project.read(".lf/logs/lf.log"), &["a new line"]);
}

#[test]
fn any_store_that_fails_writes_makes_the_host_unready_until_a_probe_passes() {
    let spy = Spy::store();
    let project = spy.project(&[]).rogue("shop", &[]);
    let host = project.up();
    let error = json!({"code": "module_error", "message": "out of quota", "retryable": false});
    assert_eq!(readiness(&host), 200);
    assert_eq!(Spy::requests(&project, "kv.set"), [] as [Value; 0]);

    project.rogues.script("spy", "kv.set", json!({"ok": false, "error": error}));
    Door::kv_route(&host, "shop").refuses(write("k", 1), 503, "store_failed");

    assert_eq!(readiness(&host), 503);
    assert_mentions(&host.status()["storeError"], &["out of quota"]);
    eventually("it has probed again", || project.rogues.asked("spy", "kv.set").len() > 3);
    project.rogues.close("spy.kv.set");
    eventually("it is ready", || readiness(&host) == 200);
    assert_eq!(host.status()["storeError"], Value::Null);
    assert_eq!(host.process.logged("the store takes writes again\n").matches(UNREADY).count(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_refuses_writes_makes_the_host_unready_until_it_takes_them() {
    let schema = Schema::new();
    let project = schema.serve(Project::new().config(CORE).rogue("shop", &[]));
    let host = project.up();

    schema.query("ALTER TABLE kv ADD CONSTRAINT no_room CHECK (false) NOT VALID").unwrap();
    Door::kv_route(&host, "shop").refuses(write("k", 1), 503, "store_failed");

    assert_eq!(readiness(&host), 503);
    assert_mentions(&host.status()["storeError"], &["no_room"]);
    schema.query("ALTER TABLE kv DROP CONSTRAINT no_room").unwrap();
    eventually("it is ready", || readiness(&host) == 200);
}

#[test]
fn a_write_that_fails_takes_none_of_its_group_with_it() {
    let project = Project::new().rogue("shop", &[]);
    let host = Host::adopt(&project, size_limited(&project, "up")).started();
    let kv = Door::kv_route(&host, "shop");
    set(&kv, "damaged", 1);
    let database = rusqlite::Connection::open(project.path(".lf/state.db")).unwrap();
    database.execute("UPDATE kv SET value = '{'", []).unwrap();
    // Another process holds the lock, so that the writes queue up and share a transaction.
    let grouped_with = |bad: Value| {
        database.execute_batch("BEGIN IMMEDIATE").unwrap();
        let mut writes = Vec::from_iter((0..8).map(|number| write(&number.to_string(), 1)));
        writes.insert(4, bad);
        let send = |write: &Value| host.send("POST", &kv.path, &write.to_string());
        let pending = Vec::from_iter(writes.iter().map(send));
        host.inspect("shop");
        database.execute_batch("COMMIT").unwrap();
        let statuses = Vec::from_iter(pending.into_iter().map(|write| write.response().status));
        assert_eq!(statuses, [200, 200, 200, 200, 503, 200, 200, 200, 200]);
    };

    grouped_with(json!({"op": "compareAndSet", "key": "damaged", "expected": 1, "value": 2}));
    assert_eq!(readiness(&host), 200);
    // The probe for the first failure has taken over half of the room.
    grouped_with(write("too large", 250_000));
}

/// A project whose state folder is a small tmpfs, in a mount namespace that `holder` keeps.
struct SmallDisk {
    project: Project,
    holder: Process,
}

impl SmallDisk {
    fn new(project: Project) -> Self {
        let script = "mkdir -p .lf && cp -a .lf seed && mount -t tmpfs -o size=4m,mode=700 tmpfs .lf \
                      && cp -a seed/. .lf && echo mounted && exec cat";
        let holder = Process::spawn(project.program("unshare").args(["-m", "sh", "-c", script]));
        holder.line_after("mounted");
        Self { project, holder }
    }

    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/root{}/{name}", self.holder.pid(), self.project.path(".lf").display())
            .into()
    }

    fn spawn(&self, args: &str) -> Process {
        let (holder, folder) = (self.holder.pid(), self.project.path(""));
        let enter = format!("nsenter -m -t {holder} env -C {}", folder.display());
        Process::spawn(&mut self.project.shell(&format!("exec {enter} $LF {args}")))
    }

    fn client(&self, host: &Process) -> Client {
        let endpoint = Endpoint::Unix(host.line_after("listening unix:").into());
        Client { endpoint, token: fs::read_to_string(self.path("api-token")).ok() }
    }

    /// Leaves `room` bytes free.
    fn fill(&self, room: u64) {
        let mut ballast = File::create(self.path("ballast")).unwrap();
        let filled = io::copy(&mut io::repeat(0).take(8 << 20), &mut ballast);
        assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
        ballast.set_len(ballast.metadata().unwrap().len() - room).unwrap();
    }

    fn free(&self) {
        fs::remove_file(self.path("ballast")).unwrap();
    }
}

#[test]
#[ignore = "needs `unshare`, `nsenter` and the right to mount a tmpfs"]
fn the_metrics_show_the_disk_fill() {
    let disk = SmallDisk::new(Project::new());
    let process = disk.spawn("up");
    let host = disk.client(&process);

    disk.fill(256 << 10);

    assert_mentions(
        host.request("GET", "/metrics", "").body,
        &["\nlf_state_disk_size_bytes 4194304\n", "\nlf_state_disk_available_bytes 262144\n"],
    );
}

#[test]
#[ignore = "needs `unshare`, `nsenter` and the right to mount a tmpfs"]
fn costs_reported_on_a_full_disk_outlast_the_host() {
    let disk = SmallDisk::new(Project::new().rogue("shop", &[]));
    let process = disk.spawn("up");
    let host = disk.client(&process);
    let answer = json!({"ok": true, "cost": [{"microdollars": 7, "label": "api"}]});
    let spend =
        || host.call("shop?run=job", "echo", json!({"reply": {"body": answer.to_string()}}));
    spend().result();

    disk.fill(0);
    for _ in 0..4 {
        spend().result();
    }
    host.request("GET", "/v1/runs/job", "").expect(503);
    drop(process);

    disk.free();
    let process = disk.spawn("up");
    assert_eq!(disk.client(&process).request("GET", "/v1/runs/job", "").json()["microdollars"], 35);
}

#[test]
#[ignore = "needs `unshare`, `nsenter` and the right to mount a tmpfs"]
fn every_kind_of_write_fails_on_a_full_disk_and_works_once_there_is_room() {
    let shop = Shop::new(json!({}));
    let fields = json!([{"name": "api_key", "secret": true}]);
    shop.declare(json!({"credentials": [{"name": "key", "kind": "static", "fields": fields}]}));
    let disk = SmallDisk::new(shop.project("listens: {all: {module: shop}}"));
    let process = disk.spawn("up --record .lf/runs.jsonl");
    let host = disk.client(&process);
    let add_credential = || disk.spawn("credential add shop --set api_key=marked").wait();
    let requests = [
        ("/v1/modules/shop/kv", write("k", 10_000).to_string()),
        ("/v1/files?name=a.txt", "text".into()),
        ("/v1/runs/r1/end", r#"{"result": 1}"#.into()),
    ];
    emit(&host, [1]);

    disk.fill(0);
    let events = json!({"events": [event(2)]}).to_string();
    assert!(host.with_token(Some(SECRET)).request("POST", EMIT, &events).status >= 500);
    assert_eq!(readiness(&host), 503);
    for (path, body) in &requests {
        let refusal = host.request("POST", path, body);
        assert!(refusal.status >= 500, "{path}: {refusal:?}");
    }
    assert_mentions(add_credential().exits(1).stderr, &["full"]);
    assert_mentions(disk.spawn("status").wait().exits(0).stdout, &["the disk is full"]);

    disk.free();
    eventually("it is ready", || readiness(&host) == 200);
    requests.iter().for_each(|(path, body)| drop(host.request("POST", path, body).expect(200)));
    add_credential().exits(0);
    emit(&host, [3]);
    assert_eq!(process.stderr().matches(UNREADY).count(), 1);

    drop(process);
    let process = disk.spawn("up");
    let mut kept = numbers(&listed(&disk.client(&process), ""));
    kept.sort_unstable();
    assert_eq!(kept, [1, 3]);
    assert_eq!(fs::read_to_string(disk.path("runs.jsonl")).unwrap().lines().count(), 1);
}

#[test]
#[ignore = "needs `unshare`, `nsenter` and the right to mount a tmpfs"]
fn a_first_start_that_runs_out_of_room_says_so_and_leaves_nothing_in_the_way() {
    for pages in [0, 1, 2, 8, 20] {
        let disk = SmallDisk::new(Project::new().rogue("shop", &[]));
        disk.fill(pages * 4096);
        let failure = disk.spawn("up").wait().exits(1).stderr;
        assert!(failure.contains("space") && failure.contains(".lf"), "{failure}");

        disk.free();
        let process = disk.spawn("up");
        set(&Door::kv_route(&disk.client(&process), "shop"), "k", 1);
        assert_eq!(fs::read_to_string(disk.path(".gitignore")).unwrap(), "*\n");
    }
}

#[test]
#[ignore = "needs `unshare`, `nsenter` and the right to mount a tmpfs"]
fn a_log_on_a_full_disk_keeps_whole_lines_and_counts_the_rest() {
    let disk = SmallDisk::new(Project::new().rogue("shop", &[]));
    let process = disk.spawn("up --detached");
    let host = disk.client(&process);
    let log = || fs::read_to_string(disk.path("logs/lf.log")).unwrap();

    disk.fill(0);
    host.perform("shop", &[&format!("say={}", "x".repeat(10_000))]).response().result();
    let dropped = || host.request("GET", "/v1/modules", "").json()["droppedLogLines"] != 0;
    eventually("the line is dropped", dropped);
    disk.free();
    host.perform("shop", &["say=there is room"]).response().result();

    eventually("the loss is logged", || log().contains("dropped"));
    assert_mentions(log(), &["there is room"]);
    assert_omits(log(), &["xxx"]);
}
