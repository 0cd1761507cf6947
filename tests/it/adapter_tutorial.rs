//! Follows docs/adapter-tutorial.md, block by block, against a real Gitea. Only the compiler, the
//! ports and the browser come from elsewhere.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::tutorial::{Step, quoted_after, steps};
use crate::harness::{
    LF, Process, Project, assert_mentions, eventually, free_port, repository, unprivileged,
    wait_for,
};

/// The folder in which the page's reader works.
const MODULE: &str = "externals/gitea";

struct Gitea {
    _server: Process,
    _folder: Project,
}

impl Gitea {
    /// Gitea refuses to run as root. The other user may be unable to read the checkout, so it gets
    /// a copy of the program.
    fn start(script: &str) -> Self {
        let folder = Project::new();
        fs::copy(repository("target/ci-tools/gitea/bin/gitea"), folder.path("gitea")).unwrap();
        folder.sh(&format!("chown -R {} ..", unprivileged()));
        let script = script.replace("gitea web", "exec gitea web");
        let mut command = folder.shell(&format!("set -e\nPATH=$PWD:$PATH\n{script}"));
        let server = Process::spawn(command.uid(unprivileged()));
        eventually("Gitea listens", || {
            assert!(server.is_running(), "Gitea has ended: {}", server.stdout());
            server.stdout().contains("Starting new Web server")
        });
        Self { _server: server, _folder: folder }
    }
}

struct Reader {
    project: Project,
    site: String,
}

impl Reader {
    /// Runs the script that makes the project, with the tools of `.ci/run` for its `npm install`.
    fn start(script: &str, site: String) -> Self {
        let tools = repository("target/ci-tools");
        let own = [
            Path::new(LF).parent().unwrap().to_owned(),
            tools.join("node22/bin"),
            tools.join("node_modules/.bin"),
        ];
        let inherited = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths(own.into_iter().chain(std::env::split_paths(&inherited)));
        let project = Project::in_folder("gitea")
            .env("PATH", path.unwrap().to_str().unwrap())
            .env("npm_config_offline", "true");
        project.sh(&format!("set -e\ncd ..\nrmdir gitea\n{}", script.replace("npm install", "")));
        let types = project.path(&format!("{MODULE}/node_modules/@types"));
        symlink(tools.join("node_modules/@types"), types).unwrap();
        Self { project: project.config(""), site }
    }

    fn spawn(&self, script: &str) -> Process {
        Process::spawn(&mut self.project.shell(&format!("set -e\ncd {MODULE}\n{script}")))
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        self.spawn(script).wait().exits(0).stdout
    }

    /// Runs a script, which must print every line of `expected`.
    fn expect(&self, script: &str, expected: &str) {
        let lines = Vec::from_iter(expected.lines());
        // These two show what happens in the background.
        if script.starts_with("lf status") || script.starts_with("lf events") {
            eventually(&format!("{script} prints {expected}"), || {
                let printed = self.run(script);
                lines.iter().all(|line| printed.contains(line))
            });
        } else {
            assert_mentions(self.run(script), &lines);
        }
    }

    /// Runs a script that asks for a sign-in, and fills in Gitea's two forms as a browser would.
    fn sign_in(&self, script: &str) {
        let (command, site) = (self.spawn(script), &self.site);
        let url = wait_for("the sign-in's address is printed", || {
            let printed = command.stdout() + &command.stderr();
            Some(printed[printed.find(site.as_str())?..].split_once('\n')?.0.to_owned())
        });
        let browse = |args: &str| self.run(&format!("curl -fsSL -b ~/jar -c ~/jar {args}"));
        browse(&format!("{site}/user/login -d user_name=demo -d password=demo-password"));
        let page = browse(&format!("'{url}'"));
        let inputs = page.split(r#"<input type="hidden" name=""#).skip(1).map(|input| {
            let parts = Vec::from_iter(input.splitn(4, '"'));
            format!("--data-urlencode '{}={}'", parts[0], parts[2])
        });
        let form = Vec::from_iter(inputs).join(" ");
        browse(&format!("{site}/login/oauth/grant {form} -d granted=true"));
        command.wait().exits(0);
    }

    /// Applies a diff, whose hunks are set apart by `@@` lines.
    fn patch(&self, path: &str, diff: &str) {
        let mut text = self.project.read(path);
        for hunk in diff.split("@@\n") {
            let without = |sign: char| -> String {
                let lines = hunk.lines().filter(|line| !line.starts_with(sign));
                lines.flat_map(|line| [line.get(1..).unwrap_or(""), "\n"]).collect()
            };
            let (old, new) = (without('+'), without('-'));
            assert_eq!(text.matches(&old).count(), 1, "{path} must have this once:\n{old}");
            text = text.replace(&old, &new);
        }
        self.project.write(path, &text);
    }

    fn follow(&self, Step { prose, kind, code }: &Step<'_>, expected: Option<&str>) {
        let file = |cue| format!("{MODULE}/{}", quoted_after(prose, cue).unwrap());
        match *kind {
            "sh" if code.contains("--credential oauth") => self.sign_in(code),
            "sh" => self.expect(code, expected.unwrap_or_default()),
            "ts" => self.project.write(&file(" as"), code),
            "diff" => self.patch(&file(" in"), code),
            "yaml" => self.project.write("lf.yaml", &(self.project.read("lf.yaml") + code)),
            _ => assert_eq!(*kind, "text"),
        }
    }

    /// The value of `key` in each item of one of the repository's lists, as Gitea has it.
    fn at_gitea(&self, list: &str, key: &str) -> Value {
        let url = format!("{}/api/v1/repos/demo/notes/{list}", self.site);
        let script = format!("curl -fsS -u demo:demo-password {url} | jq 'map(.{key}) | sort'");
        serde_json::from_str(&self.run(&script)).unwrap()
    }
}

#[test]
#[ignore = "needs curl, git, jq, and the Gitea, Node and tsc that .ci/run installs"]
fn the_adapter_works_against_gitea() {
    let port = free_port().to_string();
    let page = fs::read_to_string(repository("docs/adapter-tutorial.md")).unwrap();
    let page = page
        .replace("HTTP_PORT = 3000", &format!("HTTP_PORT = {port}"))
        .replace("localhost:3000", &format!("localhost:{port}"))
        .replace("8976", &free_port().to_string());
    let steps = steps(&page, "TypeScript");
    let [server, new, middle @ .., down] = &steps[..] else { panic!("the page has too few steps") };

    let _gitea = Gitea::start(server.code);
    let reader = Reader::start(new.code, format!("http://localhost:{port}"));
    for (index, step) in middle.iter().enumerate() {
        let output = middle.get(index + 1).filter(|next| next.kind == "text");
        reader.follow(step, output.map(|output| output.code));
    }

    // Subscribing again keeps the one webhook and its secret, and the checks have left nothing.
    reader.run("lf restart gitea");
    reader.run(r#"lf call gitea createRecord '{"recordType": "Issue", "fields": {"Title": "Z"}}'"#);
    reader.expect("lf events list --json | jq -c '.. | .Title? // empty'", r#""Z""#);
    assert_eq!(reader.at_gitea("hooks", "id"), json!([1]));
    assert_eq!(
        reader.at_gitea("issues", "title"),
        json!([
            "Fix the build",
            "Plan the release",
            "Ship it",
            "Thank everyone",
            "Write the docs",
            "Z"
        ])
    );
    reader.follow(down, None);
}
