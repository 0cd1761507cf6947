//! SIGKILL during each kind of write leaves everything able to open, with all that was acknowledged.

use std::path::Path;
use std::sync::Mutex;
use std::thread;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{Door, Host, Project, WAIT_TIMEOUT, eventually};
use crate::outbound::crash::attempt;

/// Runs `lf`, and kills it the moment that `path` exists.
fn kill_at(project: &Project, args: &str, path: &Path) {
    let (process, started) = (project.spawn(args), std::time::Instant::now());
    while !path.exists() && process.is_running() {
        assert!(started.elapsed() < WAIT_TIMEOUT, "{} never appeared", path.display());
        thread::yield_now();
    }
}

fn recording_host(project: &Project) -> Host {
    Host::adopt(project, project.spawn("up --record runs.jsonl")).started()
}

#[test]
fn a_first_start_that_is_killed_at_any_file_is_finished_by_the_next() {
    let names = ".gitignore host.json api-token state.db state.db-wal externals";
    for name in names.split(' ') {
        let project = Project::new().rogue("shop", &[]);
        kill_at(&project, "up", &project.path(".lf").join(name));

        let host = project.up();
        crate::kv::set(&Door::kv_route(&host, "shop"), "k", 1);
        assert_eq!(project.read(".lf/api-token").len(), 64);
        assert_eq!(project.read(".lf/.gitignore"), "*\n");
    }
}

#[test]
fn an_init_that_is_killed_leaves_a_whole_project_or_can_be_run_again() {
    for name in [".schemas", "externals", "externals/text/lf-external.yaml", "lf.yaml"] {
        let project = Project::in_folder("new");
        kill_at(&project, "init", &project.path(name));
        if !project.path("lf.yaml").exists() {
            project.lf("init").exits(0);
        }
        project.lf("check").exits(0);
        assert!(project.path("externals/acme_crm/lf-external.yaml").exists());
        assert!(project.path(".schemas/lf.json").exists());
    }
}

#[test]
fn a_killed_export_or_import_changes_nothing() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    for key in 0..40 {
        crate::kv::set(&Door::kv_route(&host, "shop"), &key.to_string(), "v".repeat(250_000));
    }
    drop(host);
    project.lf("store export whole.jsonl").exits(0);
    let whole = project.read("whole.jsonl");

    project.write("out/backup.jsonl", &whole);
    let export = project.spawn("store export out/backup.jsonl");
    eventually("it writes", || {
        project.path("out").read_dir().unwrap().count() > 1 || !export.is_running()
    });
    drop(export);
    assert!(project.read("out/backup.jsonl") == whole);

    // The import has read most of this when the write returns, and waits for the rest.
    project.lf("kv set shop later 1").exits(0);
    let before = project.lf("store export").exits(0).stdout;
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut command = project.command("store import --replace");
    let import = crate::harness::Process::spawn_with(&mut command, |import| import.stdin(reader));
    drop(command);
    std::io::Write::write_all(&mut writer, &whole.as_bytes()[..whole.len() - 1000]).unwrap();
    drop(import);
    assert!(project.lf("store export").exits(0).stdout == before);
}

#[test]
fn a_host_killed_under_writes_has_every_acknowledged_file_credential_and_recording() {
    let fields = json!([{"name": "api_key", "secret": true}]);
    let manifest = json!({"credentials": [{"name": "key", "kind": "static", "fields": fields}]});
    let project = Project::new().declaring("shop", manifest);
    let [files, credentials, runs] = [(); 3].map(|()| Mutex::new(Vec::<Value>::new()));
    let padding = "x".repeat(100_000);

    for round in 1..=3 {
        let host = recording_host(&project);
        let repeat = |kept: &Mutex<Vec<Value>>, write: &dyn Fn(String) -> Option<Value>| {
            let written = (0..).map_while(|number| write(format!("n{round}_{number}")));
            written.for_each(|value| kept.lock().unwrap().push(value));
        };
        let upload = |name| attempt(&host, &format!("/v1/files?name={name}"), json!(padding));
        let add = |name: String| {
            let added =
                project.lf(&format!("credential add shop --name {name} --set api_key={name}"));
            (added.status.success() && host.process.is_running()).then(|| json!(name))
        };
        let end = |name: String| {
            let ending = json!({"result": [name, padding]});
            attempt(&host, &format!("/v1/runs/{name}/end"), ending).map(|_| json!(name))
        };
        thread::scope(|scope| {
            scope.spawn(|| repeat(&files, &upload));
            scope.spawn(|| repeat(&credentials, &add));
            scope.spawn(|| repeat(&runs, &end));
            eventually("writes are under way", || {
                [&files, &credentials, &runs].iter().all(|kept| kept.lock().unwrap().len() > round)
            });
            host.process.signal(Signal::SIGKILL);
        });
    }

    let host = recording_host(&project);
    for file in files.into_inner().unwrap() {
        host.request("POST", "/v1/files/open", &json!({"ref": file}).to_string()).expect(200);
    }
    for name in credentials.into_inner().unwrap() {
        let using = format!("shop?using={}", name.as_str().unwrap());
        assert_eq!(host.credential_of(&using)["api_key"], name);
    }
    let name = |line| serde_json::from_str::<Value>(line).unwrap()["result"][0].take();
    let recorded = project.read("runs.jsonl");
    let recorded = Vec::from_iter(recorded.lines().map(name));
    assert!(runs.into_inner().unwrap().iter().all(|run| recorded.contains(run)));
}

#[test]
fn a_recording_whose_last_line_was_cut_can_be_replayed_and_added_to() {
    let project = Project::new();
    let record = || {
        recording_host(&project).request("POST", "/v1/runs/r/end", r#"{"result": 4}"#).expect(200);
        project.read("runs.jsonl")
    };
    let line = record();
    project.write("runs.jsonl", &format!("{line}{}", &line[..line.len() / 2]));

    project.spawn("replay runs.jsonl").line_after("listening ");
    assert_eq!(record(), line.repeat(2));
}
