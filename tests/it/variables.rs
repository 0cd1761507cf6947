//! `${NAME}`, `~`, `.env` and the other habits of the shell and of Compose.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::harness::{Host, Process, Project, assert_mentions, assert_omits, eventually};
use crate::yaml::refusal;

const AUTH: &str = "auth: {kind: bearer, field: token}";

fn env_of(project: &Project) -> Value {
    project.up().inspect("shop")["env"].take()
}

/// Asserts that each text, as a value of `env`, reaches the module as the text beside it.
#[track_caller]
fn assert_expands(project: Project, cases: &[(&str, &str)]) {
    let lines = cases.iter().enumerate().map(|(n, (text, _))| format!("  V{n}: {}\n", json!(text)));
    let env =
        env_of(&project.rogue_with("shop", &[], &format!("env:\n{}", String::from_iter(lines))));
    for (n, (text, meant)) in cases.iter().enumerate() {
        assert_eq!(env[format!("V{n}")], *meant, "{text}");
    }
}

/// The secret that the module gets when its install has `token: text`.
fn secret_from(project: Project, text: &str) -> Value {
    let secrets = format!("shop:\n  module: shop\n  token: {}", json!(text));
    env_of(&project.rogue_with("shop", &[], AUTH).secrets(&secrets))["MODULE_TOKEN"].take()
}

/// The arguments that a program gets from `command`, in which `PROGRAM` stands for it.
fn arguments(project: Project, command: &str) -> Vec<String> {
    let rogue = shell_words::join(project.rogues.rogue(&[]));
    project
        .write("run", &format!("printf '%s\\n' \"$@\" >\"$MODULE_STATE_DIR/args\"; exec {rogue}"));
    let project =
        project.module("shop", &format!("command: {}", command.replace("PROGRAM", "../../run")));
    project.up().inspect("shop");
    project.read(".lf/externals/shop/args").lines().map(String::from).collect()
}

#[test]
fn variables_expand_as_in_the_shell() {
    let project = Project::new().env("SET", "yes").env("EMPTY", "").env("YAML", "{a: [${SET}]} #");
    assert_expands(
        project,
        &[
            ("${SET}/db", "yes/db"),
            ("$SET/db", "yes/db"),
            ("v$SET", "vyes"),
            ("${UNSET:-a b}", "a b"),
            ("${EMPTY:-a}|${EMPTY-a}|${UNSET-a}", "a||a"),
            ("${SET:+a}|${EMPTY:+a}|${EMPTY+a}|${UNSET+a}", "a||a|"),
            ("${SET:?needed}", "yes"),
            ("${UNSET:-${ALSO_UNSET:-${SET}}}!", "yes!"),
            ("${SET:-${UNSET}}", "yes"),
            ("$${SET} $$SET $$(date)", "${SET} $SET $(date)"),
            ("$$$UNSET", "$$UNSET"),
            ("${YAML}", "{a: [${SET}]} #"),
        ],
    );
}

#[test]
fn text_that_merely_holds_a_dollar_or_a_tilde_stays() {
    let texts = [
        "pa$word",
        "pa$$WORD",
        "^a$|^(b)$",
        "$2b$10$N9QO",
        "$5",
        "?$filter=a",
        "~1.2",
        "a~/b",
        "$$",
    ];
    assert_expands(Project::new(), &texts.map(|text| (text, text)));
}

#[test]
fn what_cannot_be_expanded_is_refused_with_its_line() {
    for (text, advice) in [
        ("${UNSET}", "UNSET is not set"),
        ("$UNSET/db", "UNSET is not set"),
        ("${UNSET:?ask Ada}", "ask Ada"),
        ("${HOME", "write `${NAME}`"),
        ("${HOME%/*}", "write `${NAME}`"),
        ("$(date)", "runs no `$(command)`"),
        ("~nobody-at-all/db", "no user's home folder"),
    ] {
        let project = Project::new().rogue_with("shop", &[], &format!("env:\n  A: '{text}'"));
        assert_mentions(refusal(&project), &["lf-external.yaml:4: env.A: ", advice]);
    }
}

#[test]
fn lf_yaml_expands_only_what_it_reads() {
    let project = Project::new().env("WAIT", "5s");
    project.write("lf.yaml", "listen: ${PORT:-0}\ncallTimeout: ${WAIT}\nx-unused: ${UNSET}");
    project.up();
}

#[test]
fn a_secret_expands_only_as_a_whole() {
    let project = || Project::new().env("KEY", "s3cret");
    for (text, meant) in [
        ("${KEY}", "s3cret"),
        ("$KEY", "s3cret"),
        ("${UNSET:-other}", "other"),
        ("$${KEY}", "${KEY}"),
        ("a$${KEY}", "a${KEY}"),
        ("pa$KEY$${x$(y)!$$ZZ", "pa$KEY$${x$(y)!$$ZZ"),
        ("pa${ss}word", "pa${ss}word"),
    ] {
        assert_eq!(secret_from(project(), text), meant, "{text}");
    }
}

#[test]
fn a_secret_that_cannot_be_expanded_is_refused_and_not_shown() {
    let with = |text| {
        let secrets = format!("shop:\n  module: shop\n  token: '{text}'");
        Project::new().env("KEY", "s3cret").rogue("shop", &[]).secrets(&secrets)
    };
    for (text, advice) in [
        ("${UNSET}", "UNSET is not set"),
        ("$S3CRET", "double the `$`"),
        ("s3cret:${KEY}@db", "only a whole value expands"),
        ("$(cat s3cret)", "runs no"),
    ] {
        let problems = refusal(&with(text));
        assert_mentions(&problems, &["secrets.yaml:3: shop.token: ", advice]);
        assert_omits(problems.to_lowercase(), &["s3cret"]);
    }
    let notice = with("s3cret:${UNSET}@db").lf("check").exits(0).stderr;
    assert_mentions(&notice, &["secrets.yaml:3: shop.token: its `${` is kept as text"]);
    assert_omits(notice, &["s3cret"]);
}

#[test]
fn a_key_that_takes_a_name_never_shows_the_value() {
    let listen = "listens: {a: {module: shop, fire: {url: 'unix:a', secretEnv: '${KEY}'}}}";
    let keys = "passEnv: ['${KEY}']\nauth: {kind: bearer, field: '${KEY}'}";
    let project = Project::new().env("KEY", "s3cret").config(listen).rogue_with("shop", &[], keys);
    let problems = refusal(&project);
    assert_mentions(&problems, &["secretEnv: takes a variable's name", "passEnv[0]: takes a"]);
    assert_omits(problems, &["s3cret"]);
}

#[test]
fn a_module_cannot_name_a_secret_variable() {
    for name in ["LF_API_TOKEN", "LF_SECRETS_KEY", "LF_SECRET__BANK__PIN", "BANK_KEY", "SPARE_KEY"]
    {
        for keys in [
            format!("command: sh\npassEnv: [{name}]"),
            format!("command: sh\nenv: {{A: '${{UNSET:-${name}}}'}}"),
            format!("command: sh\nenv:\n  {name}:"),
            format!("command: [sh, -c, 'echo ${{{name}}}']"),
            format!("url: 'https://shop.example/${{{name}}}'"),
        ] {
            let project = Project::new().env(name, "s3cret").module("shop", &keys);
            let project =
                project.secrets("bank: {module: bank, key: '${BANK_KEY:-${SPARE_KEY:-}}'}");
            let problems = refusal(&project);
            assert_mentions(
                &problems,
                &["shop/lf-external.yaml:", &format!("{name} holds a secret")],
            );
            assert_omits(problems, &["s3cret"]);
        }
    }
}

#[test]
fn a_tilde_is_the_home_folder_in_settings_and_arguments() {
    let project = Project::new();
    let home = project.home().display().to_string();
    assert_expands(
        project,
        &[
            ("~/db", &format!("{home}/db")),
            ("/bin:~/bin", &format!("/bin:{home}/bin")),
            ("${UNSET:-~/db}", &format!("{home}/db")),
        ],
    );
    let project = Project::new();
    let home = project.home().display().to_string();
    assert_eq!(
        arguments(project, "sh PROGRAM ~ --dir=~/a '~/b' ~/\"c d\""),
        [&home, &format!("--dir={home}/a"), "~/b", &format!("{home}/c d")]
    );
}

#[test]
fn a_tilde_is_the_home_folder_in_every_path() {
    let project = Project::new().config("stateDir: ~/state\nexternals: ~/modules");
    let home = project.home();
    fs::create_dir(home.join("modules")).unwrap();
    let rogue = project.rogues.rogue(&[]);
    symlink(&rogue[0], home.join("rogue")).unwrap();
    let socket = home.join("far.sock");
    let far = project.standalone_rogue("far", &[], &[("MODULE_SOCKET", socket.to_str().unwrap())]);
    far.line_after("listening ");
    let command = format!("~/rogue {}", shell_words::join(&rogue[1..]));
    project
        .write("../home/modules/shop/lf-external.yaml", &format!("name: shop\ncommand: {command}"));
    project.write("../home/modules/far/lf-external.yaml", "name: far\nurl: unix:~/far.sock");

    for module in ["shop", "far"] {
        project.lf(&format!("call --config=~/../project {module} echo {{}}")).exits(0);
    }
    assert!(home.join("state/api-token").exists());
    let project = project.env("LF_STATE_DIR", "~/other");
    project.lf("call shop echo {}").exits(0);
    assert!(home.join("other/api-token").exists());
}

#[test]
fn the_host_and_its_clients_agree_on_an_expanded_state_folder() {
    let project = Project::new().config("stateDir: ${DATA}/lf");
    assert_mentions(
        project.lf("status").exits(2).stderr,
        &["lf.yaml:2: stateDir: DATA is not set"],
    );
    project.write(".env", "DATA=~/data");
    let host = project.spawn("up");
    host.line_after("listening unix:");
    assert!(project.home().join("data/lf/host.json").exists());

    project.write("lf.yaml", "stateDir: ${DATA}/lf\nbroken: '");
    Process::spawn(project.command("down --config ../project").current_dir(project.home()))
        .wait()
        .exits(0);
    host.wait().exits(0);
}

#[test]
fn a_value_is_one_argument_whatever_it_holds() {
    let project = Project::new().env("WORDS", "a 'b' && c");
    assert_eq!(
        arguments(project, "sh PROGRAM ${WORDS} '&&' a\\>b '' z"),
        ["a 'b' && c", "&&", "a>b", "", "z"]
    );
}

#[test]
fn a_command_that_needs_a_shell_is_refused() {
    for (command, advice) in [
        ("sh a && sh b", "`&&` needs a shell"),
        ("sh a|tee log", "`|` needs a shell"),
        ("sh a >log 2>&1", "needs a shell"),
        ("sh a; sh b", "`;` needs a shell"),
        ("sh *.sh", "`*` needs a shell"),
        ("sh `which a`", "needs a shell"),
        ("sh a\nsh b", "a line break needs a shell"),
        ("sh \"$(which a)\"", "runs no `$(command)`"),
        ("DEBUG=1 sh a", "set it under `env`"),
    ] {
        let project = Project::new().module("shop", &format!("command: {}", json!(command)));
        assert_mentions(refusal(&project), &["lf-external.yaml:2: command: ", advice]);
    }
}

#[test]
fn a_shell_expands_its_own_script() {
    let project = Project::new().env("WORDS", "a; $(b)").env("UNNAMED", "private");
    let home = project.home().display().to_string();
    let script = r#"x=own; exec sh PROGRAM "$HOME" "$1" "${x}" "${WORDS}" "$$HOME" "-$UNNAMED""#;
    let command = json!(["sh", "-ec", script, "name", "first"]).to_string();
    assert_eq!(arguments(project, &command), [&home, "first", "own", "a; $(b)", &home, "-"]);
}

#[test]
fn a_dotenv_file_is_read_as_compose_reads_it() {
    let cases = [
        ("PLAIN=a b # comment", "a b"),
        ("export EXPORTED = a#b", "a#b"),
        ("SINGLE='a ${PLAIN} \\n' # comment", "a ${PLAIN} \\n"),
        ("DOUBLE=\"${PLAIN} \\\"\\n\\$PLAIN\"", "a b \"\n$PLAIN"),
        ("LINES=\"a\r\nb\"", "a\nb"),
        ("PASSWORD=pa$word=", "pa$word="),
        ("BLANK=", ""),
        ("REAL=file", "real"),
        ("DERIVED=$REAL/x", "real/x"),
    ];
    let name =
        |line: &'static str| line.split('=').next().unwrap().split_whitespace().last().unwrap();
    let passed = json!(cases.map(|(line, _)| name(line)));
    let keys = format!("passEnv: {passed}\nenv:\n  NAMED: ${{PLAIN}}\n  BY_NAME:");
    let project = Project::new().env("REAL", "real").rogue_with("shop", &[], &keys);
    let lines = cases.map(|(line, _)| line).join("\r\n");
    project.write(".env", &format!("\u{feff}{lines}\r\n\r\n# A comment.\rBY_NAME=a\r\nUNNAMED=a"));

    let env = env_of(&project);
    for (line, meant) in cases {
        assert_eq!(env[name(line)], meant, "{line}");
    }
    assert_eq!(
        [&env["NAMED"], &env["BY_NAME"], &env["UNNAMED"]],
        [&json!("a b"), &json!("a"), &Value::Null]
    );
}

#[test]
fn a_bad_line_of_a_dotenv_file_is_named_and_not_shown() {
    for line in ["A: s3cret", "A='s3cret", "A='a's3cret", "A=s3cret${UNSET}", "A=$(cat s3cret)"] {
        let project = Project::new();
        project.write(".env", &format!("GOOD=1\n{line}"));
        let problems = refusal(&project);
        assert_mentions(&problems, &[".env:2: "]);
        assert_omits(problems, &["s3cret"]);
    }
}

#[test]
fn a_python_environment_named_dotenv_is_left_alone() {
    let project = Project::new();
    project.write(".env/pyvenv.cfg", "");
    project.lf("check").exits(0);
}

#[test]
fn a_dotenv_file_holds_the_variables_that_lf_reads_too() {
    let listen = "listens: {a: {module: shop, fire: {url: 'unix:a', secretEnv: HOOK_KEY}}}";
    let project = Project::new().config(listen).rogue_with("shop", &[], AUTH);
    project.write(
        ".env",
        "HOOK_KEY=YWJj\nLF_SECRET__SHOP__MODULE=shop\nLF_SECRET__SHOP__TOKEN=s3cret\n\
         LF_STATE_DIR=state\nLF_API_TOKEN=from-the-file",
    );
    project.lf("check").exits(0);
    let host = project.spawn("up");
    host.line_after("listening unix:");

    let seen = project.lf("call shop inspect {}").exits(0).json();
    assert_eq!(seen["env"]["MODULE_TOKEN"], "s3cret");
    assert!(project.path("state/host.json").exists() && !project.path("state/api-token").exists());
    project.env("LF_API_TOKEN", "from-the-file").lf("down").exits(0);
}

#[test]
fn a_dotenv_file_is_read_again_on_reload_and_is_watched() {
    let project = Project::new().rogue_with("shop", &[], "passEnv: [COLOUR]").rogue("bank", &[]);
    project.write(".env", "COLOUR=red");
    let host = project.up();
    project.write(".env", "COLOUR=green");
    assert_eq!(project.lf("reload").exits(0).stdout, "changed shop\n");
    assert_eq!(host.inspect("shop")["env"]["COLOUR"], "green");
    project.lf("down").exits(0);

    let host = Host::adopt(&project, project.spawn("up --watch")).started();
    project.write(".env", "COLOUR=blue");
    eventually("the module has the new value", || host.inspect("shop")["env"]["COLOUR"] == "blue");
}
