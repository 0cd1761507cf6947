//! Slots that are filled by modules of their own, started or remote.

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::harness::{
    Door, Host, Process, Project, Spy, assert_mentions, assert_omits, eventually,
};
use crate::kv::{exercise_kv, get, set};

const STORE: &str = "kind: core\nslot: store\nmodule: '@lf/sqlite-store'";

fn hourly(calls: u32) -> Value {
    json!({"limits": [{"scope": "module", "calls": calls, "per": "1h"}]})
}

/// Kills `spy`, which has the step `if=slow:await=back`, and waits until its next instance stalls
/// before it is ready.
fn take_down(project: &Project, host: &Host) {
    project.rogues.open("slow");
    kill(host.pid_of("spy"), Signal::SIGKILL).unwrap();
    project.rogues.wait_until_reached("back");
}

#[test]
fn a_started_store_keeps_the_state_across_its_restarts() {
    let project = Project::new().config("core: {store: db}").module("db", STORE).rogue("shop", &[]);
    let host = project.up();
    let kv = Door::kv(&host, "shop");
    exercise_kv(&kv);
    set(&kv, "cursor", 9_007_199_254_740_993_u64);

    project.lf("restart db").exits(0);
    assert_eq!(get(&kv, "cursor")["value"], 9_007_199_254_740_993_u64);
    let killed = host.pid_of("db");
    kill(killed, Signal::SIGKILL).unwrap();
    eventually("the host has seen the exit", || host.module("db")["restarts"] == 2);
    assert_eq!(get(&kv, "cursor")["value"], 9_007_199_254_740_993_u64);

    assert_eq!(host.module("db")["kind"], "core");
    project.lf("down").exits(0);
    assert_eq!(project.lf("kv get shop cursor").exits(0).stdout, "9007199254740993\n");
    assert!(!project.path(".lf/state.db").exists());
}

#[test]
fn a_core_module_is_opened_before_others_start_and_stopped_after_them() {
    let spy = Spy::store();
    let save = r#"on-term=kv={"op":"set","key":"saved","value":1}"#;
    let project = spy.project(&["await=start"]).rogue("shop", &["on-term=await=stop", save]);
    let up = project.spawn("up");
    project.rogues.wait_until_reached("start");
    project.process_start_barrier();
    project.rogues.open("start");
    let host = Host::adopt(&project, up).started();
    let door = Door::kv(&host, "shop");

    let down = project.spawn("down");
    project.rogues.wait_until_reached("stop");
    // The store still answers while `shop` is stopping.
    get(&door, "saved");
    project.rogues.open("stop");
    down.wait().exits(0);

    project.rogues.assert_order(&[
        "spy call manifest",
        "spy call store.open",
        "shop start",
        "shop signal SIGTERM",
        "spy call kv.set",
        "shop kv",
        "spy signal SIGTERM",
    ]);
    let (open, write) =
        (&Spy::requests(&project, "store.open")[0], &Spy::requests(&project, "kv.set")[0]);
    let settings = json!({"region": "north"});
    assert_eq!([&open["params"]["settings"], &write["settings"]], [&settings; 2]);
    assert_eq!(write["params"], json!({"install": "shop", "key": "saved", "value": 1}));
}

#[test]
fn a_started_limiter_is_opened_again_after_every_restart() {
    let spy = Spy::limiter();
    let project = spy.project(&[]).declaring("shop", hourly(2));
    let host = project.up();

    project.lf("restart spy").exits(0);
    kill(host.pid_of("spy"), Signal::SIGKILL).unwrap();
    eventually("it starts again", || project.rogues.started("spy").len() == 3);
    host.inspect("shop");

    let greetings = ["manifest", "limiter.open"].repeat(3);
    assert_eq!(
        project.rogues.details("spy", "call")[..7],
        [&greetings[..], &["limiter.acquire"]].concat()
    );
    host.inspect("shop");
    host.rate_limited("shop");
}

#[test]
fn a_limiter_that_is_a_module_is_never_named_a_bucket_twice() {
    let spy = Spy::limiter();
    let limits = ["1h", "1m"].map(|per| json!({"scope": "module", "calls": 2, "per": per}));
    let project = spy.project(&[]).declaring("shop", json!({"limits": limits}));
    project.up().inspect("shop");
    let limits = &Spy::requests(&project, "limiter.acquire")[0]["params"]["limits"];
    assert_ne!(limits[0]["key"], limits[1]["key"]);
}

#[test]
fn a_remote_store_is_opened_again_after_it_restarts_unseen() {
    let spy = Spy::store();
    let project = Project::new().secrets("db: {module: spy, token: the-store-secret, zone: west}");
    let socket = project.runtime_folder().join("spy.sock");
    let env = [("MODULE_SOCKET", socket.to_str().unwrap()), ("MODULE_TOKEN", "the-store-secret")];
    let start = |project: &Project| -> Process {
        let remote = project.standalone_rogue("spy", &[&spy.step()], &env);
        remote.line_after("listening ");
        remote
    };
    let keys = "kind: core\nslot: store\nauth: {kind: bearer, field: token}";
    let project = project
        .config("core: {store: spy}")
        .module("spy", &format!("url: unix:{}\n{keys}", socket.display()))
        .rogue("shop", &[]);
    let remote = start(&project);
    let host = project.up();
    let kv = Door::kv(&host, "shop");
    exercise_kv(&kv);
    set(&kv, "cursor", 7);

    drop(remote);
    std::fs::remove_file(&socket).unwrap();
    let before = project.rogues.details("spy", "call").len();
    let _remote = start(&project);

    assert_eq!(get(&kv, "cursor")["value"], 7);
    let calls = project.rogues.details("spy", "call").split_off(before);
    assert!(calls.ends_with(&[json!("store.open"), json!("kv.get")]), "{calls:?}");
    let read = Spy::requests(&project, "kv.get").pop().unwrap();
    assert_eq!(read["settings"], json!({"zone": "west"}));
    assert_omits(json!(project.rogues.details("spy", "relay")), &["the-store-secret"]);
}

/// A limiter, and two projects that count in it. Both have a `shop` and a `bank` with `manifest`.
fn sharing_a_limiter(manifest: &Value) -> (Process, [Project; 2]) {
    let mut serve = Project::new().command("serve-module @lf/memory-limiter");
    let remote = Process::spawn(serve.current_dir("/").env("PORT", "0"));
    let url = format!("url: http://127.0.0.1:{}", remote.line_after("listening "));
    let projects = [(); 2].map(|()| {
        Project::new()
            .config("core: {limiter: shared}")
            .module("shared", &format!("kind: core\nslot: limiter\n{url}"))
            .declaring("shop", manifest.clone())
            .declaring("bank", manifest.clone())
    });
    (remote, projects)
}

#[test]
fn a_permit_that_another_host_holds_is_not_mistaken_for_a_spent_window() {
    let limit = json!({"scope": "module", "calls": 2, "per": "1h", "concurrent": 1});
    let (_remote, projects) = sharing_a_limiter(&json!({"limits": [limit]}));
    let [busy, idle] = projects.each_ref().map(Project::up);
    let _first = busy.hold(&projects[0], "shop", "go");
    let waiter = idle.perform("shop", &[]);
    idle.assert_call_waits("shop");

    projects[0].rogues.open("go");

    waiter.response().result();
    idle.rate_limited("shop");
}

#[test]
fn two_hosts_share_a_remote_limiter_and_call_nothing_once_it_has_gone() {
    let (remote, projects) = sharing_a_limiter(&hourly(2));
    let hosts = projects.each_ref().map(Project::up);

    for host in &hosts {
        host.inspect("shop");
    }
    for host in &hosts {
        host.rate_limited("shop");
    }

    drop(remote);
    let answer = hosts[0].perform("bank?timeout=300ms", &[]).response().json();
    assert_eq!([&answer["ok"], &answer["error"]["dispatched"]], [false, false]);
    assert_eq!(projects[0].rogues.calls("bank", "echo"), 0);
}

#[test]
fn a_slot_that_names_the_wrong_module_is_a_configuration_error() {
    for (core, parts) in [
        ("limiter: db", ["db", "store"]),
        ("store: shop", ["shop", "core"]),
        ("ocr: '@lf/local-files'", ["@lf/local-files", "ocr"]),
        ("browser: chrome", ["chrome", "browser"]),
        ("store: bd", ["bd", "store"]),
        ("store: '@lf/memory-limiter'", ["@lf/memory-limiter", "store"]),
    ] {
        let project = Project::new().config(&format!("core: {{{core}}}"));
        let project = project.module("db", STORE).rogue("shop", &[]);

        for command in ["check", "up"] {
            assert_mentions(project.lf(command).exits(2).stderr, &parts);
        }
        assert_eq!(project.rogues.started("shop"), []);
    }
}

#[test]
fn a_manifest_with_the_wrong_slot_or_too_few_methods_is_refused_by_name() {
    let too_few = json!({"methods": ["store.open", "kv.get", "kv.set", "kv.delete"]});
    let spy = Spy::store();
    for (manifest, parts) in
        [(json!({"slot": "limiter"}), ["limiter", "store"]), (too_few, ["kv.list", "queue.claim"])]
    {
        let project = spy.project(&[&format!("manifest={manifest}")]).rogue("shop", &[]);
        let host = project.up();

        assert_mentions(&host.wait_for_state("spy", "backoff")["error"], &parts);
        assert_mentions(host.failure_of("shop"), &["spy"]);
        assert_eq!(project.rogues.started("shop"), []);
        assert_eq!(project.rogues.calls("spy", "store.open"), 0);
    }
}

#[test]
fn a_core_module_that_no_slot_names_is_not_started() {
    let project = Project::new().rogue_with("spare", &[], "kind: core\nslot: store");
    let project = project.rogue("shop", &[]);
    let host = project.up();

    exercise_kv(&Door::kv(&host, "shop"));

    assert_eq!(host.module("spare")["state"], "stopped");
    assert_eq!(project.rogues.started("spare"), []);
}

#[test]
fn limited_calls_wait_for_a_limiter_that_is_down_and_never_go_uncounted() {
    let spy = Spy::limiter();
    let project = spy.project(&["if=slow:await=back"]).declaring("shop", hourly(9));
    let project = project.rogue("free", &[]);
    let host = project.up();
    take_down(&project, &host);

    let patient = host.start_call("shop", "inspect", json!({}));
    host.assert_call_waits("shop");
    host.inspect("free");
    assert_eq!(project.rogues.details("shop", "call"), ["manifest"]);
    project.rogues.open("back");

    patient.response().result();
    assert_eq!(Spy::requests(&project, "limiter.acquire").len(), 1);
}

#[test]
fn limited_calls_fail_at_once_while_the_limiter_is_stopped() {
    let spy = Spy::limiter();
    let project = spy.project(&[]).declaring("shop", hourly(9)).rogue("free", &[]);
    let host = project.up();

    project.lf("stop spy").exits(0);

    let error = host.perform("shop", &[]).response().error("module_unavailable");
    assert_eq!(error["dispatched"], false);
    assert_mentions(&error["message"], &["spy", "limiter"]);
    assert_eq!(project.rogues.calls("shop", "echo"), 0);
    host.inspect("free");
}

#[test]
fn a_limiter_that_answers_nonsense_or_nothing_lets_no_call_through() {
    let methods = ["open", "acquire", "release", "throttle"].map(|name| format!("limiter.{name}"));
    let manifest = json!({"kind": "core", "name": "odd", "slot": "limiter", "methods": methods});
    let steps = [&format!("manifest={manifest}"), "on-call=if=mute:hang"];
    let project = Project::new()
        .config("core: {limiter: odd}")
        .rogue_with("odd", &steps, "kind: core\nslot: limiter")
        .declaring("shop", hourly(9));
    let host = project.up();

    let error = host.perform("shop", &[]).response().error("module_unavailable");
    assert_eq!(error["dispatched"], false);
    assert_mentions(&error["message"], &["limiter.acquire"]);
    project.rogues.open("mute");
    host.assert_call_waits("shop");

    assert_eq!(project.rogues.calls("shop", "echo"), 0);
}

#[test]
fn kv_waits_for_a_store_that_is_down_and_fails_while_it_is_stopped() {
    let spy = Spy::store();
    let project = spy.project(&["if=slow:await=back"]).rogue("shop", &[]);
    let host = project.up();
    let door = Door::kv(&host, "shop");
    take_down(&project, &host);

    let write = json!({"op": "set", "key": "cursor", "value": 7}).to_string();
    let patient = door.client.send("POST", &door.path, &write);
    // A later call on the same listener has been answered, so the write has arrived.
    host.tcp.inspect("shop");
    project.rogues.open("back");
    patient.response().expect(200);

    project.lf("stop spy").exits(0);
    for kv in [&door, &Door::kv_route(&host, "shop")] {
        assert_mentions(kv.refuses(&write, 503, "store_failed"), &["spy"]);
    }
    assert_mentions(project.lf("kv get shop cursor").exits(1).stderr, &["spy"]);
    project.lf("start spy").exits(0);
    assert_eq!(get(&door, "cursor")["value"], 7);
}

#[test]
fn kv_gives_up_on_a_store_that_stays_down() {
    let spy = Spy::store();
    let project = spy.project(&["if=broken:exit=1"]).rogue("shop", &[]);
    let project = project.config("core: {store: spy}\nstartTimeout: 2s");
    let host = project.up();
    host.wait_for_state("shop", "ready");

    project.rogues.open("broken");
    kill(host.pid_of("spy"), Signal::SIGKILL).unwrap();
    host.wait_for_state("spy", "backoff");

    let refusal = Door::kv(&host, "shop").refuses(json!({"op": "list"}), 503, "store_failed");
    assert_mentions(refusal, &["spy"]);
}

#[test]
fn any_module_with_the_contracts_methods_fills_a_slot_and_one_without_is_refused() {
    for (slot, methods) in [
        ("files", &["files.put", "files.owns", "files.open"][..]),
        ("loopGuard", &["guard.open", "guard.recordWrite"]),
        ("models", &["models.call"]),
        ("judge", &["judge.arbitrate"]),
        ("ocr", &["ocr.read"]),
        ("browser", &["browser.open", "browser.page", "browser.close"]),
    ] {
        let filled = |methods: &[&str]| {
            let methods = [&["manifest"], methods].concat();
            let manifest = json!({"kind": "core", "name": "any", "slot": slot, "methods": methods});
            let project = Project::new().config(&format!("core: {{{slot}: any}}"));
            project.rogue_with("any", &[&format!("manifest={manifest}")], "kind: core")
        };
        let whole = filled(methods).rogue("shop", &[]);
        whole.up().wait_for_state("shop", "ready");
        whole.rogues.assert_order(&["any call manifest", "shop start"]);

        let lacking = filled(&methods[1..]);
        assert_mentions(
            &lacking.up().wait_for_state("any", "backoff")["error"],
            &[slot, methods[0]],
        );
    }
}

#[test]
fn a_guard_is_opened_with_its_settings_wherever_it_runs() {
    let within = Project::new().config("core: {loopGuard: '@lf/echo-guard'}");
    let within = within.secrets("guard: {module: '@lf/echo-guard', max_age: soon}");
    assert_mentions(within.lf("up").exits(1).stderr, &["loop guard", "max_age"]);

    let apart = Project::new().config("core: {loopGuard: guard}");
    let apart =
        apart.module("guard", "kind: core\nmodule: '@lf/echo-guard'\nsettings: {max_age: soon}");
    assert_mentions(
        &apart.up().wait_for_state("guard", "backoff")["error"],
        &["guard.open", "max_age"],
    );
}

#[test]
fn a_core_module_goes_by_what_lf_connect_has_kept_in_a_store_that_is_a_module() {
    let project = Project::new().config("core: {store: db, loopGuard: audit}").module("db", STORE);
    let project = project.module("audit", "kind: core\nmodule: '@lf/echo-guard'");
    let host = project.up();
    let connect = |age: &str| {
        let offer = json!({"fields": {"max_age": age}}).to_string();
        host.request("PATCH", "/v1/modules/audit/install", &offer)
    };

    assert_mentions(connect("soon").body, &["nothing was kept", "max_age"]);
    connect("5m").expect(200);
    project.lf("down").exits(0);
    project.up().wait_for_state("audit", "ready");
}

#[test]
fn an_upload_as_large_as_a_body_goes_through_a_files_module_and_back() {
    let project = Project::new().config("core: {files: docs}\nmaxBodySize: 1MiB");
    let project = project.module("docs", "kind: core\nmodule: '@lf/local-files'");
    let host = project.up();
    let text = "0123456789abcdef".repeat(1 << 16);

    let stored = host.request("POST", "/v1/files?name=a.txt", &text).json();
    project.lf("restart docs").exits(0);

    let opened = host.request("POST", "/v1/files/open", &json!({"ref": stored}).to_string());
    assert!(opened.expect(200).body == text);
    assert!(project.path(".lf/externals/docs/files/v1").is_dir());
    assert!(!project.path(".lf/files").exists());
}

#[test]
fn a_bundled_module_that_runs_as_a_process_is_added_under_a_name_of_its_own() {
    let project = Project::new().config("core: {ocr: '@lf/tesseract'}").rogue("shop", &[]);
    let checked = project.lf("check --json").exits(0).json();
    assert_eq!(checked["modules"], json!(["lf_tesseract", "shop"]));

    let project = project.rogue("lf_tesseract", &[]);
    assert_mentions(project.lf("check").exits(2).stderr, &["core.ocr", "lf_tesseract", "rename"]);
}
