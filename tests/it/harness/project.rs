//! A project in a temporary folder, cut off from the machine's own environment.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::Output;
use super::rogues::Rogues;
use super::{LF, Process};

pub struct Project {
    pub rogues: Rogues,
    root: PathBuf,
    env: Vec<(String, String)>,
    certificate: OnceLock<rcgen::Certificate>,
    sandbox: TempDir,
}

impl Project {
    /// A project without modules, which listens on a free port.
    pub fn new() -> Self {
        Self::in_folder("project").config("")
    }

    /// An empty folder of this name.
    pub fn in_folder(name: &str) -> Self {
        // Not `TMPDIR`, which may be too long to hold a socket.
        let sandbox = TempDir::with_prefix_in("lf", "/tmp").unwrap();
        for folder in [name, "home", "run", "rogues"] {
            fs::create_dir_all(sandbox.path().join(folder)).unwrap();
        }
        File::create(sandbox.path().join("rogues/journal")).unwrap();
        Self {
            rogues: Rogues(sandbox.path().join("rogues")),
            root: sandbox.path().join(name),
            env: Vec::new(),
            certificate: OnceLock::new(),
            sandbox,
        }
    }

    /// Replaces `lf.yaml` with these keys and a free port.
    pub fn config(self, yaml: &str) -> Self {
        self.write("lf.yaml", &format!("listen: 127.0.0.1:0\n{yaml}\n"));
        self
    }

    /// Replaces `lf.yaml` with one that serves HTTPS under a new self-signed certificate.
    pub fn https(self) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        self.write("cert.pem", &made.cert.pem());
        self.write("key.pem", &made.signing_key.serialize_pem());
        self.certificate.get_or_init(|| made.cert);
        self.config("tls: {cert: cert.pem, key: key.pem}")
    }

    /// Adds a module with these keys beside its name.
    pub fn module(self, name: &str, yaml: &str) -> Self {
        self.write(
            &format!("externals/{name}/lf-external.yaml"),
            &format!("name: {name}\n{yaml}\n"),
        );
        self
    }

    /// Adds the bundled `acme_crm` and `text`.
    pub fn bundled(self) -> Self {
        self.module("acme_crm", "module: '@lf/acme-crm'")
            .module("text", "kind: plugin\nmodule: '@lf/text'")
    }

    /// Adds a rogue that starts with `steps`.
    pub fn rogue(self, name: &str, steps: &[&str]) -> Self {
        self.rogue_with(name, steps, "")
    }

    /// Adds a rogue with further keys in its `lf-external.yaml`.
    pub fn rogue_with(self, name: &str, steps: &[&str], yaml: &str) -> Self {
        self.rewrite(name, steps, yaml);
        self
    }

    /// As [`rogue_with`](Self::rogue_with), for a project whose host may be running.
    pub fn rewrite(&self, name: &str, steps: &[&str], yaml: &str) {
        let command = json!(self.rogues.rogue(steps));
        let file = format!("externals/{name}/lf-external.yaml");
        self.write(&file, &format!("name: {name}\ncommand: {command}\n{yaml}\n"));
    }

    /// Adds a rogue with these keys in its manifest.
    pub fn declaring(self, name: &str, manifest: Value) -> Self {
        self.rogue(name, &[&format!("manifest={manifest}")])
    }

    /// Adds a rogue that is the child of a shell, as a server is of `npm start`.
    pub fn wrapped_rogue(self, name: &str, steps: &[&str]) -> Self {
        let script = format!("{}; exit $?", shell_words::join(self.rogues.rogue(steps)));
        self.module(name, &format!("command: {}", json!(["sh", "-c", script])))
    }

    pub fn secrets(self, yaml: &str) -> Self {
        self.rewrite_secrets(yaml);
        self
    }

    /// As [`secrets`](Self::secrets), for a project whose host may be running.
    pub fn rewrite_secrets(&self, yaml: &str) {
        self.write(".lf/secrets.yaml", yaml);
        fs::set_permissions(self.path(".lf"), Permissions::from_mode(0o700)).unwrap();
        fs::set_permissions(self.path(".lf/secrets.yaml"), Permissions::from_mode(0o600)).unwrap();
    }

    /// Sets a variable for every command that runs in the project.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Puts first on `PATH` the Node that `.ci/run` installs, which runs TypeScript.
    pub fn with_recent_node(self) -> Self {
        let bin = concat!(env!("CARGO_MANIFEST_DIR"), "/target/ci-tools/node22/bin");
        self.env("PATH", &format!("{bin}:{}", std::env::var("PATH").unwrap()))
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// The `HOME` of the project's commands.
    pub fn home(&self) -> PathBuf {
        self.sandbox.path().join("home")
    }

    /// The private folder that sockets go in.
    pub fn runtime_folder(&self) -> PathBuf {
        self.sandbox.path().join("run")
    }

    /// How many files running hosts have in the runtime folder.
    pub fn sockets(&self) -> usize {
        let folders = self.runtime_folder().read_dir().unwrap().flatten();
        folders.flat_map(|folder| folder.path().read_dir().unwrap()).count()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Copies a file or a folder into the project.
    pub fn copy(&self, from: &Path, to: &str) {
        if from.is_file() {
            return self.write(to, &fs::read_to_string(from).unwrap());
        }
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            self.copy(&entry.path(), &format!("{to}/{}", entry.file_name().display()));
        }
    }

    /// `program`, set to run in the project with nothing inherited but `PATH`.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.home())
            .env("XDG_RUNTIME_DIR", self.runtime_folder())
            // A closed port, so that no test can reach a real metadata server.
            .env("GCE_METADATA_HOST", "127.0.0.1:1")
            .envs(self.env.iter().cloned());
        command
    }

    /// `lf` with these arguments, split as a shell would.
    pub fn command(&self, args: &str) -> Command {
        let mut command = self.program(LF);
        command.args(shell_words::split(args).unwrap());
        command
    }

    /// A shell script, in which `$LF` is the binary.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.program("sh");
        command.env("LF", LF).args(["-c", script]);
        command
    }

    /// Runs a [`shell`](Self::shell) script, which must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) {
        Process::spawn(&mut self.shell(script)).wait().exits(0);
    }

    pub fn spawn(&self, args: &str) -> Process {
        Process::spawn(&mut self.command(args))
    }

    /// Runs `lf` to its end.
    #[track_caller]
    pub fn lf(&self, args: &str) -> Output {
        self.spawn(args).wait()
    }

    /// Starts a rogue that no host supervises. It answers on a port unless `env` names a socket.
    pub fn standalone_rogue(&self, name: &str, steps: &[&str], env: &[(&str, &str)]) -> Process {
        let folder = self.sandbox.path().join("standalone").join(name);
        fs::create_dir_all(&folder).unwrap();
        let words = self.rogues.rogue(steps);
        let mut command = self.program(&words[0]);
        Process::spawn(command.args(&words[1..]).current_dir(folder).envs(env.iter().copied()))
    }

    /// Starts a rogue and waits until it listens. By then, a module that a host started earlier
    /// has had as long to show up in the journal.
    pub fn process_start_barrier(&self) {
        self.standalone_rogue("barrier", &[], &[]).line_after("listening ");
    }

    /// The contents of `.lf/host.json`, once the file is complete.
    pub fn host_file(&self) -> Option<Value> {
        serde_json::from_slice(&fs::read(self.path(".lf/host.json")).ok()?).ok()
    }

    pub(super) fn certificate(&self) -> Option<&rcgen::Certificate> {
        self.certificate.get()
    }

    pub(super) fn api_token(&self) -> String {
        match self.env.iter().find(|(name, _)| name == "LF_API_TOKEN") {
            Some((_, token)) => token.clone(),
            None => self.read(".lf/api-token").trim().to_owned(),
        }
    }
}

impl Drop for Project {
    /// A detached host is not a child of the test, so only `lf down` can end it.
    fn drop(&mut self) {
        if self.host_file().is_some() {
            let _ = self.command("down --config lf.yaml").output();
        }
    }
}
