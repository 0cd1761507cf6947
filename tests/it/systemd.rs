//! Running as a service: notifications to the manager, passed sockets, the journal and the log
//! file.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::thread;

use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{
    Client, Endpoint, Host, LF, Process, Project, assert_mentions, assert_omits, eventually,
    in_parallel, procfs,
};
use crate::outbound::peers::{Gate, Server, Shop, response};
use crate::outbound::{emit, listed};

const NOBODY: u32 = 65534;
const WATCHDOG_PING: &str = "WATCHDOG=1";

/// A mock of the service manager's notify socket.
struct Manager {
    socket: UnixDatagram,
    path: PathBuf,
    _folder: TempDir,
}

impl Manager {
    fn new() -> Self {
        let folder = TempDir::with_prefix_in("lf", "/tmp").unwrap();
        let path = folder.path().join("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_nonblocking(true).unwrap();
        Self { socket, path, _folder: folder }
    }

    fn project(&self) -> Project {
        Project::new().env("NOTIFY_SOCKET", self.path.to_str().unwrap())
    }

    fn watched_project(&self) -> Project {
        self.project().env("WATCHDOG_USEC", "600000")
    }

    fn receive(&self) -> Option<String> {
        let mut buffer = [0; 4096];
        let length = self.socket.recv(&mut buffer).ok()?;
        Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
    }

    /// The messages that have not been read yet.
    fn unread(&self) -> String {
        std::iter::from_fn(|| self.receive()).collect()
    }

    /// Reads up to a message that holds `text`, and gives all that it read.
    #[track_caller]
    fn read_until(&self, text: &str) -> String {
        let mut received = String::new();
        eventually(&format!("the manager hears `{text}`"), || {
            std::iter::from_fn(|| self.receive()).any(|message| {
                received += &message;
                message.contains(text)
            })
        });
        received
    }
}

/// Runs `command` with a new listener as its one passed socket, and gives that one's port.
fn with_passed_listener(project: &Project, command: &str) -> (Process, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (pass_listener(project, command, &listener), listener.local_addr().unwrap().port())
}

fn pass_listener(project: &Project, command: &str, listener: &TcpListener) -> Process {
    let script = format!("LISTEN_PID=$$ LISTEN_FDS=1 exec {command} 3<&0 </dev/null");
    let listener = OwnedFd::from(listener.try_clone().unwrap());
    Process::spawn_with(&mut project.shell(&script), |shell| shell.stdin(listener))
}

fn with_journal(project: &Project, args: &str) -> Process {
    let script = format!("JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec \"$LF\" {args}");
    Process::spawn(&mut project.shell(&script))
}

#[test]
fn the_manager_learns_of_start_trouble_and_stop() {
    let manager = Manager::new();
    let project = manager.project().rogue_with("shop", &["await=go"], "restart: never");
    let host = project.launch();
    project.rogues.wait_until_reached("go");
    assert_omits(
        manager.read_until("STATUS=Starting: 1 starting (shop)") + &manager.unread(),
        &["READY"],
    );

    project.rogues.open("go");
    manager.read_until("READY=1\nSTATUS=Running: 1 ready\n");
    host.perform("shop", &["exit=3"]).response();
    manager.read_until("STATUS=Running: 1 failed (shop)\n");
    project.lf("start shop").exits(0);
    manager.read_until("STATUS=Running: 1 ready\n");

    let call = host.hold(&project, "shop", "finish");
    host.process.signal(Signal::SIGTERM);
    manager.read_until("STOPPING=1\n");
    project.rogues.open("finish");
    call.response().result();
    host.process.wait().exits(0);
}

#[test]
fn an_abstract_socket_receives_even_the_briefest_stop() {
    let name = format!("lf-test-{:x}", rand::random::<u64>());
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    socket.set_nonblocking(true).unwrap();
    let manager = Manager { socket, path: format!("@{name}").into(), ..Manager::new() };
    let project = manager.project();
    let host = project.up();
    manager.read_until("READY=1\nSTATUS=Running: no modules\n");
    host.process.signal(Signal::SIGTERM);
    host.process.wait().exits(0);
    assert_mentions(manager.unread(), &["STOPPING=1"]);
}

#[test]
fn every_reload_is_announced_and_ends_ready() {
    let manager = Manager::new();
    let project = manager.project();
    let host = project.up();
    manager.read_until("READY=1");
    let hears_a_reload = || {
        let received = manager.read_until("READY=1");
        let (_, rest) = received.split_once("RELOADING=1\nMONOTONIC_USEC=").unwrap();
        rest.lines().next().unwrap().parse::<u64>().unwrap()
    };

    host.process.signal(Signal::SIGHUP);
    let first = hears_a_reload();
    project.write("lf.yaml", "nonsense: true");
    project.lf("reload").exits(2);
    assert!(hears_a_reload() > first);

    let project = project.config("").rogue("shop", &[]);
    project.lf("reload").exits(0);
    manager.read_until("READY=1\nSTATUS=Running: 1 ready\n");
    project.lf("stop shop").exits(0);
    manager.read_until("STATUS=Running: 1 stopped (shop)\n");
}

#[test]
fn a_hangup_during_the_start_or_a_reload_is_kept() {
    let project = Project::new().rogue("first", &["await=start"]);
    let host = project.launch();
    project.rogues.wait_until_reached("start");
    let project = project.rogue("second", &["await=reload"]);
    host.process.signal(Signal::SIGHUP);
    project.rogues.open("start");

    project.rogues.wait_until_reached("reload");
    let project = project.rogue("third", &[]);
    host.process.signal(Signal::SIGHUP);
    project.rogues.open("reload");
    host.process.logged("reload: added `third`");
}

#[test]
fn the_watchdog_is_fed_during_start_and_shutdown() {
    let manager = Manager::new();
    let project = manager.watched_project().rogue("shop", &["await=go"]);
    let host = project.launch();
    assert_omits(
        manager.read_until(WATCHDOG_PING) + &manager.read_until(WATCHDOG_PING),
        &["READY"],
    );
    project.rogues.open("go");
    manager.read_until("READY=1");

    let _call = host.hold(&project, "shop", "never");
    host.process.signal(Signal::SIGTERM);
    manager.read_until("STOPPING=1");
    manager.read_until(WATCHDOG_PING);
    manager.read_until(WATCHDOG_PING);
}

#[test]
fn the_watchdog_starves_while_the_host_is_paused() {
    let managers = [Manager::new(), Manager::new()];
    let projects = managers.each_ref().map(Manager::watched_project);
    let [host, _twin] = projects.each_ref().map(Project::up);
    let [manager, twins] = &managers;
    // A second, healthy host's watchdog pings measure the time in which this host's would have
    // come.
    let assert_starves = || {
        drop((manager.unread(), twins.unread()));
        (0..4).for_each(|_| drop(twins.read_until(WATCHDOG_PING)));
        assert_omits(manager.unread(), &[WATCHDOG_PING]);
    };

    host.process.signal(Signal::SIGSTOP);
    eventually("it is paused", || procfs::is_paused(host.process.pid()));
    assert_starves();
    host.process.signal(Signal::SIGCONT);
    manager.read_until(WATCHDOG_PING);
}

#[test]
fn a_watchdog_that_is_meant_for_another_process_is_not_fed() {
    let (manager, twins) = (Manager::new(), Manager::new());
    let projects = [manager.watched_project().env("WATCHDOG_PID", "1"), twins.watched_project()];
    let _hosts = projects.each_ref().map(Project::up);
    (0..3).for_each(|_| drop(twins.read_until(WATCHDOG_PING)));
    assert_omits(manager.read_until("READY=1") + &manager.unread(), &[WATCHDOG_PING]);
}

#[test]
fn a_full_notify_socket_holds_up_nothing_and_loses_no_readiness() {
    let manager = Manager::new();
    // Each sender has a buffer of its own, so only a refused first message shows a full queue.
    let send = || {
        let sender = UnixDatagram::unbound().unwrap();
        sender.set_nonblocking(true).unwrap();
        sender.send_to(b"", &manager.path).is_ok()
    };
    while send() {}
    let project = manager.watched_project().rogue("shop", &[]);
    let host = project.up();
    host.inspect("shop");
    manager.read_until("READY=1");
}

#[test]
fn a_passed_listener_replaces_listen_and_nothing_of_it_reaches_a_module() {
    let manager = Manager::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let names = ["NOTIFY_SOCKET", "WATCHDOG_USEC", "LISTEN_FDS", "LISTEN_PID"];
    let passed = format!("passEnv: {}", json!(names));
    let project = manager.watched_project().rogue_with("shop", &[], &passed);
    project.write("lf.yaml", &format!("listen: {}", taken.local_addr().unwrap()));
    let (process, port) = with_passed_listener(&project, "\"$LF\" up");
    let host = Host::adopt(&project, process).started();

    assert_eq!(host.status()["url"], format!("http://127.0.0.1:{port}"));
    assert_omits(&host.tcp.inspect("shop")["env"], &names);
    let listener = fs::read_link(format!("/proc/{}/fd/3", host.process.pid())).unwrap();
    for child in procfs::descendants(host.process.pid()) {
        let mut open = fs::read_dir(format!("/proc/{child}/fd")).unwrap().flatten();
        assert!(!open.any(|fd| fs::read_link(fd.path()).is_ok_and(|target| target == listener)));
    }
}

#[test]
fn restarts_and_upgrades_on_a_passed_listener_refuse_no_call() {
    let project = Project::new().rogue("shop", &[]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let start =
        || Host::adopt(&project, pass_listener(&project, "\"$LF\" up", &listener)).started();
    let mut host = start();
    let client = host.tcp.clone();
    let (calls, _host) = thread::scope(|scope| {
        let work = scope.spawn(|| {
            for _ in 0..3 {
                project.lf("upgrade").exits(0);
                host.process.signal(Signal::SIGTERM);
                host.process.wait().exits(0);
                host = start();
            }
            host
        });
        let calls =
            in_parallel(4, |caller| client.keep_calling("shop", caller, || work.is_finished()));
        (calls, work.join().unwrap())
    });
    assert_eq!(project.rogues.distinct_notes().len(), calls.iter().sum::<usize>());
}

#[test]
fn an_application_can_call_before_it_answers_a_post_during_an_upgrade_or_a_restart() {
    for is_upgrade in [true, false] {
        let gate = Gate::default();
        let handled = gate.clone();
        let app = Server::new(move |_| {
            handled.wait();
            response(200, "", "")
        });
        let listens = format!("listens: {{hook: {{module: shop, fire: {{url: '{}'}}}}}}", app.url);
        let project = Shop::plain().project(&listens);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let start =
            || Host::adopt(&project, pass_listener(&project, "\"$LF\" up", &listener)).started();
        let mut host = start();
        emit(&host, [0]);
        app.receives(1);

        let upgrading = is_upgrade.then(|| project.spawn("upgrade"));
        if !is_upgrade {
            host.process.signal(Signal::SIGTERM);
        }
        host.process.logged("once calls have finished");
        host.tcp.call("shop", "listEntryPoints", json!({})).result();
        gate.open();
        if let Some(upgrading) = upgrading {
            upgrading.wait().exits(0);
        } else {
            host.process.wait().exits(0);
            host = start();
        }

        let done = listed(&host, "listen=hook&state=done");
        assert_eq!((done.len(), app.seen().len()), (1, 1));
    }
}

#[test]
fn an_upgrade_is_a_reload_to_the_manager_and_suspends_its_watchdog() {
    let manager = Manager::new();
    let project = manager.watched_project().rogue("shop", &[]);
    let _host = project.up();
    manager.read_until("READY=1");
    let upgrading = project.spawn("upgrade");
    let before = manager.read_until("RELOADING=1\nSTATUS=Upgrading\nMONOTONIC_USEC=");
    assert_mentions(before, &["WATCHDOG_USEC=900000000\n"]);
    let mut after =
        manager.read_until("WATCHDOG_USEC=600000\n") + &manager.read_until(WATCHDOG_PING);
    upgrading.wait().exits(0);
    eventually("the manager hears that it is ready", || {
        after += &manager.unread();
        after.contains("READY=1")
    });
    assert_omits(after, &["STOPPING"]);
}

#[test]
fn passed_descriptors_are_refused_unless_they_listen_and_ignored_unless_they_are_ours() {
    let project = Project::new();
    let script = "LISTEN_PID=$$ LISTEN_FDS=1 exec \"$LF\" up 3</dev/null";
    let refusal = Process::spawn(&mut project.shell(script)).wait().exits(1);
    assert_mentions(refusal.stderr, &["descriptor 3", "ListenStream"]);
    let refusal = with_passed_listener(&project, "\"$LF\" up -d").0.wait().exits(2);
    assert_mentions(refusal.stderr, &["drop -d"]);

    let project = project.env("LISTEN_PID", "1").env("LISTEN_FDS", "1");
    project.up().tcp.request("GET", "/healthz", "").expect(200);
}

#[test]
#[ignore = "needs systemd-socket-activate"]
fn the_call_that_activates_the_host_is_answered() {
    let project = Project::new().env("LF_API_TOKEN", "for-activation").rogue("shop", &[]);
    let activate = "systemd-socket-activate -l \"$PWD/api.sock\" \
                    -E XDG_RUNTIME_DIR -E LF_API_TOKEN \"$LF\" up";
    let (process, port) = with_passed_listener(&project, activate);
    process.logged("api.sock");
    assert!(project.host_file().is_none());

    for endpoint in [Endpoint::Tcp(port), Endpoint::Unix(project.path("api.sock"))] {
        let client = Client { endpoint, token: Some("for-activation".into()) };
        assert_eq!(client.inspect("shop")["cwd"], json!(project.path("externals/shop")));
    }
    assert_eq!(project.lf("status --json").json()["url"], format!("http://127.0.0.1:{port}"));
}

#[test]
fn the_journal_gets_priorities_that_no_module_can_forge() {
    let steps = ["say=<0>\x1b[31mforged", "warn=a\r<1>b"];
    let project = Project::new().env("CLICOLOR_FORCE", "1").rogue("shop", &steps);
    let host = Host::adopt(&project, with_journal(&project, "up")).started();
    project.write("lf.yaml", "nonsense: true");
    host.process.signal(Signal::SIGHUP);
    host.process.logged("<3>lf * reload: nothing was changed");
    host.process.signal(Signal::SIGTERM);
    let log = host.process.wait().exits(0).stderr;

    assert_mentions(&log, &["<6>shop | <0>forged\n", "<6>shop | a<1>b\n"]);
    assert_omits(&log, &["\x1b"]);
    let starts = ["<3>lf * ", "<6>lf * ", "<6>shop "];
    assert!(log.lines().all(|line| starts.iter().any(|start| line.starts_with(start))), "{log}");

    let refusal = with_journal(&project, "up").wait().exits(2).stderr;
    assert!(refusal.contains("nonsense") && refusal.lines().all(|line| line.starts_with("<3>")));
}

#[test]
fn a_stderr_that_was_redirected_from_the_journal_gets_no_priorities() {
    let project = Project::new().env("JOURNAL_STREAM", "8:1").rogue("shop", &["say=hello"]);
    assert_omits(project.up().process.logged("shop | hello"), &["<6>"]);
}

#[test]
fn the_log_of_a_detached_host_rotates_at_a_line_end() {
    const LIMIT: usize = 10 * 1024 * 1024;
    let project = Project::new().rogue("shop", &["say=the first line", "say=the last line"]);
    let nearly_full = "earlier\n".repeat(LIMIT / 8 - 1);
    project.write(".lf/logs/lf.log", &nearly_full);
    project.lf("up -d").exits(0);
    project.lf("down").exits(0);

    assert!(project.read(".lf/logs/lf.log.1") == nearly_full);
    assert_mentions(project.read(".lf/logs/lf.log"), &["the first line", "the last line"]);
}

#[test]
#[ignore = "needs root, to run the host as another user"]
fn root_operates_a_read_only_project_and_leaves_nothing_in_its_state() {
    let project = Project::new().bundled();
    let outside = TempDir::with_prefix_in("lf", "/tmp").unwrap();
    let [lf, state, run, secrets] =
        ["lf", "state", "run", "secrets"].map(|name| outside.path().join(name));
    // The build folder may be closed to others.
    assert!(Command::new("cp").arg(LF).arg(&lf).status().unwrap().success());
    let mut open_up = Command::new("chmod");
    open_up.args(["-R", "a+rX"]).arg(outside.path()).arg(project.path(".."));
    assert!(open_up.status().unwrap().success());
    for folder in [&state, &run] {
        fs::create_dir(folder).unwrap();
        chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    // This is how the unit leaves the file.
    fs::write(&secrets, "").unwrap();
    fs::set_permissions(&secrets, Permissions::from_mode(0o640)).unwrap();
    chown(&secrets, None, Some(NOBODY)).unwrap();
    let service = |project: &Project| {
        let mut command = project.program(&lf);
        command.env("RUNTIME_DIRECTORY", &run).env("LF_SECRETS_FILE", &secrets);
        Process::spawn(command.arg("up").uid(NOBODY).gid(NOBODY))
    };
    assert_mentions(service(&project).wait().exits(1).stderr, &["set `stateDir` in", "lf.yaml"]);

    let project = project.config(&format!("stateDir: {}", state.display()));
    assert_mentions(project.lf("up -d").exits(1).stderr, &["another user", "sudo -u nobody"]);
    assert_eq!(fs::read_dir(&state).unwrap().count(), 0);
    for command in ["check", "call acme_crm listEntryPoints", "kv set acme_crm early 7"] {
        project.lf(command).exits(0);
    }

    let host = service(&project);
    assert!(host.line_after("listening unix:").starts_with(run.to_str().unwrap()));
    let status = project.lf("status --json").exits(0).json();
    assert_eq!(status["pid"], host.pid().as_raw());
    assert!(status["modules"][0]["memoryBytes"].is_u64());
    assert_eq!(project.lf("kv get acme_crm early").exits(0).json(), 7);
    for command in ["call acme_crm listEntryPoints", "kv set acme_crm k 1", "reload", "down"] {
        project.lf(command).exits(0);
    }
    host.wait().exits(0);
    let found = Process::spawn(project.program("find").arg(&state).args(["-user", "root"]));
    assert_eq!(found.wait().exits(0).stdout, "");
    assert!(!project.path(".lf").exists());
}
