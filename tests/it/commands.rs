//! Commands that work without a running host.

use std::io;
use std::net::TcpListener;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{
    Client, Endpoint, Process, Project, assert_mentions, assert_omits, in_parallel,
};

fn shop() -> Project {
    Project::new().rogue("shop", &[])
}

#[test]
fn call_prints_the_result_alone_with_or_without_a_host() {
    let project = Project::new().rogue("shop", &["say=chatter"]);
    let calls = || {
        assert_eq!(
            project.lf(r#"call shop echo '{"a":[1,2]}'"#).exits(0).stdout,
            "{\"a\":[1,2]}\n"
        );
        assert_eq!(project.lf("call shop echo").exits(0).stdout, "{}\n");
        let piped = project.spawn("call shop echo -").feed("{\n  \"b\": 2\n}\n").wait();
        assert_eq!(piped.exits(0).stdout, "{\"b\":2}\n");
    };

    calls();
    let _host = project.up();
    calls();

    assert_eq!(project.rogues.started("shop").len(), 3 + 1);
}

#[test]
fn call_without_a_host_starts_only_what_it_needs_and_leaves_nothing() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = shop().rogue_with("app", &[], "after: [shop]").rogue("other", &[]);
    project.write("lf.yaml", &format!("listen: {}", taken.local_addr().unwrap()));

    project.lf("call app echo").exits(0);

    project.rogues.assert_order(&["shop start", "app start", "app signal", "shop signal"]);
    assert_eq!(project.rogues.started("other"), []);
    assert_eq!([project.rogues.alive("app"), project.rogues.alive("shop")], [[], []]);
}

#[test]
fn calls_without_a_host_take_turns() {
    let project = shop();

    let results = in_parallel(6, |n| {
        project.lf(&format!("call shop echo '{}'", json!({"n": n}))).exits(0).json()
    });

    assert_eq!(results, (0..6).map(|n| json!({"n": n})).collect::<Vec<_>>());
    assert_eq!(project.rogues.calls("shop", "echo"), 6);
    assert_eq!(project.rogues.alive("shop"), []);
}

#[test]
fn the_exit_status_of_call_says_what_is_known() {
    let project = shop().rogue("broken", &["warn=no database", "exit=1"]);
    let refusal = json!({"ok": false, "error": {"code": "sold_out", "message": "no more"}});
    let project = project.rogue_with("brief", &[], "callTimeout: 1s\ndrainTimeout: 0");
    let cases = [
        ("shop echo", json!({"reply": {"body": refusal.to_string()}}).to_string(), 1, "no more"),
        ("shop dance", "{}".into(), 1, "dance"),
        ("broken echo", "{}".into(), 1, "no database"),
        ("shop echo", "{oops".into(), 2, "JSON"),
        ("shpo echo", "{}".into(), 1, "shop"),
        ("shop echo", json!({"steps": ["exit=1"]}).to_string(), 3, "shop"),
        ("brief echo", json!({"steps": ["hang"]}).to_string(), 3, "brief"),
    ];
    let calls = || {
        for (call, params, status, reason) in &cases {
            let output = project.lf(&format!("call {call} '{params}'")).exits(*status);
            assert_mentions(output.stderr, &[reason]);
            assert_eq!(output.stdout, "");
        }
    };

    calls();
    let _host = project.up();
    calls();
}

#[test]
fn a_modules_error_cannot_drive_the_terminal() {
    let refusal =
        json!({"ok": false, "error": {"code": "x\x1b[2J", "message": "\x1b]0;title\x07"}});
    let params = json!({"reply": {"body": refusal.to_string()}});
    let project = shop().env("CLICOLOR_FORCE", "1");

    let output = project.lf(&format!("call shop echo '{params}'")).exits(1);

    assert_omits(output.stderr, &["\x1b[2J", "\x1b]", "\x07"]);
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let project = shop();
    for command in ["call shop echo", "completion bash"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let output =
            Process::spawn_with(&mut project.command(command), |lf| lf.stdout(writer)).wait();
        assert_eq!(output.stderr, "", "{command}");
    }
}

#[test]
fn check_passes_a_good_project_and_starts_nothing() {
    let project = shop().bundled();
    project.lf("check").exits(0);
    assert!(project.lf("check --json").exits(0).json().is_object());
    assert_eq!(project.rogues.started("shop"), []);
    assert!(!project.path(".lf").exists());
}

#[test]
fn every_problem_is_reported_at_once() {
    let project = Project::new()
        .config("startTimout: 5")
        .rogue_with("hen", &[], "after: [egg]")
        .rogue_with("egg", &[], "after: [hen]")
        .rogue_with("shop", &[], "callTimeout: sometimes");

    for command in ["check", "up", "up -d"] {
        let problems = project.lf(command).exits(2).stderr;
        assert_mentions(&problems, &["lf.yaml", "startTimout", "startTimeout"]);
        assert_mentions(&problems, &["hen", "egg", "shop/lf-external.yaml", "sometimes"]);
    }
    assert_eq!(project.rogues.started("hen"), []);
}

#[test]
fn outside_a_project_commands_suggest_init() {
    let folder = Project::in_folder("empty");
    for command in ["up", "check", "status", "call shop echo"] {
        assert_mentions(folder.lf(command).exits(2).stderr, &["lf.yaml", "lf init"]);
    }
}

#[test]
fn init_writes_a_project_that_runs_at_once() {
    let folder = Project::in_folder("empty");
    folder.lf("init").exits(0);
    folder.lf("check").exits(0);

    let host = folder.up();

    let status = host.status();
    let modules = status["modules"].as_array().unwrap();
    assert!(!modules.is_empty() && modules.iter().all(|m| m["state"] == "ready"), "{status}");
    let log = host.process.logged("lf call ");
    let suggestion = log.lines().find_map(|line| line.split_once("lf call ")).unwrap().1;
    folder.lf(&format!("call {suggestion}")).exits(0);
}

#[test]
fn init_makes_its_folder_and_overwrites_nothing() {
    let folder = Project::in_folder("empty");
    folder.lf("init 'new project'").exits(0);
    folder.write("new project/lf.yaml", "# mine");

    let again = folder.lf("init 'new project'");

    assert!(!again.status.success());
    assert_mentions(again.stderr, &["lf.yaml"]);
    assert_eq!(folder.read("new project/lf.yaml"), "# mine");
}

#[test]
fn serve_module_answers_on_a_socket_or_a_port_with_no_project() {
    let folder = Project::in_folder("empty").env("MODULE_TOKEN", "open-sesame").env("PORT", "0");
    let path = folder.runtime_folder().join("text.sock");
    let on_port = folder.spawn("serve-module @lf/text");
    let on_socket =
        Process::spawn(folder.command("serve-module @lf/text").env("MODULE_SOCKET", &path));
    assert_eq!(on_socket.line_after("listening unix:"), path.to_str().unwrap());
    let port = on_port.line_after("listening ").parse().unwrap();
    let params =
        json!({"name": "slugify", "config": {"text": "Hello, World"}, "extractedContext": {}});
    let call = json!({"protocolVersion": "2", "method": "invokePlugin", "cacheScopeId": "", "params": params});

    for (server, endpoint) in [(on_port, Endpoint::Tcp(port)), (on_socket, Endpoint::Unix(path))] {
        let client = Client { endpoint, token: Some("open-sesame".into()) };
        assert_mentions(client.request("POST", "/", &call.to_string()).result(), &["hello-world"]);
        client.with_token(None).request("POST", "/", &call.to_string()).expect(401);
        server.signal(Signal::SIGTERM);
        server.wait().exits(0);
    }
}

#[test]
fn serve_module_exits_with_its_parent_when_asked_to() {
    let folder = Project::in_folder("empty").env("PORT", "0").env("LF_EXIT_WITH_PARENT", "1");
    let server = folder.spawn("serve-module @lf/text");
    server.line_after("listening ");
    server.feed("").wait().exits(0);
}

#[test]
fn serve_module_lists_the_names_that_it_knows() {
    let output = Project::in_folder("empty").lf("serve-module @lf/txet").exits(2);
    assert_mentions(output.stderr, &["@lf/txet", "@lf/text"]);
}

#[test]
fn completion_scripts_cover_the_commands() {
    let folder = Project::in_folder("empty");
    for shell in ["bash", "zsh", "fish"] {
        let script = folder.lf(&format!("completion {shell}")).exits(0).stdout;
        assert_mentions(script, &["serve-module", "log-format"]);
    }
}

#[test]
fn every_command_has_help_with_an_example() {
    let folder = Project::in_folder("empty");
    let overview = folder.lf("--help").exits(0).stdout;
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.contains(&"up"), "{overview}");

    for command in commands {
        let help = folder.lf(&format!("{command} --help")).exits(0).stdout;
        let (_, examples) = help.split_once("Example").expect(&help);
        assert_mentions(examples, &[&format!("lf {command}")]);
    }
}

#[test]
fn bad_usage_exits_with_2() {
    let project = shop();
    for command in ["", "dance", "call shop", "up --log-format xml", "logs -n many", "completion x"]
    {
        let output = project.lf(command).exits(2);
        assert!(output.stdout.is_empty() && !output.stderr.is_empty(), "{output:?}");
    }
}
