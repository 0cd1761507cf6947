//! Starting a kit's specimen, alone or under a host.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::harness::{Client, Endpoint, Process, Project, Response, example, repository};

pub const TOKEN: &str = "s3cret";

static RUST: LazyLock<PathBuf> = LazyLock::new(|| {
    example("rust-specimen", &["kits/rust/examples/specimen.rs", "kits/rust/src", "protocol/src"])
});

#[derive(Clone, Copy)]
pub enum Kit {
    Rust,
    Node,
    Python,
}

impl Kit {
    /// A script is copied out of the repository, so that it runs on the kit that `lf` carries.
    fn copy_script(self, project: &Project, folder: &str) -> Option<&'static str> {
        let (kit, file) = match self {
            Self::Rust => return None,
            Self::Node => ("node", "specimen.mjs"),
            Self::Python => ("python", "specimen.py"),
        };
        let source = repository(&format!("kits/{kit}/examples/{file}"));
        project.copy(&source, &format!("{folder}/{file}"));
        Some(file)
    }

    /// A project with the specimen installed, with these further keys in its `lf-external.yaml`.
    pub fn installed(self, yaml: &str) -> Project {
        let project = Project::new();
        let source = match self.copy_script(&project, "externals/specimen") {
            Some(file) => format!("module: ./{file}"),
            None => format!("command: {}", json!([*RUST])),
        };
        project.module("specimen", &format!("{source}\n{yaml}"))
    }

    /// Starts the specimen with no host.
    pub fn spawn(self, project: &Project, env: &[(&str, &str)]) -> Process {
        let mut command = match self.copy_script(project, ".") {
            Some(file) => project.command(&format!("serve-module ./{file}")),
            None => project.program(&*RUST),
        };
        Process::spawn(command.env("LF_EXIT_WITH_PARENT", "1").envs(env.iter().copied()))
    }

    /// Serves the specimen with no host, on a socket, behind [`TOKEN`].
    #[track_caller]
    pub fn serve(self, env: &[(&str, &str)]) -> Served {
        let project = Project::in_folder("bare");
        let socket = project.path("module.sock");
        let own = [("MODULE_SOCKET", socket.to_str().unwrap()), ("MODULE_TOKEN", TOKEN)];
        let process = self.spawn(&project, &[&own, env].concat());
        assert_eq!(Path::new(&process.line_after("listening unix:")), socket);
        let client = Client { endpoint: Endpoint::Unix(socket.clone()), token: Some(TOKEN.into()) };
        Served { process, client, socket, project }
    }
}

pub struct Served {
    pub process: Process,
    pub client: Client,
    pub socket: PathBuf,
    pub project: Project,
}

/// A client of the port that `process` announces.
#[track_caller]
pub fn on_port(process: &Process) -> Client {
    let port = process.line_after("listening ").parse().unwrap();
    Client { endpoint: Endpoint::Tcp(port), token: None }
}

/// A request as a host writes it, with the keys of `extra` added or replaced.
pub fn envelope(method: &str, params: Value, extra: Value) -> String {
    let mut envelope = json!({"protocolVersion": "2", "method": method, "cacheScopeId": "run-1", "params": params});
    envelope.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    envelope.to_string()
}

/// Calls a module directly, not through a host.
pub trait Direct {
    fn ask_with(&self, method: &str, params: Value, extra: Value) -> Response;

    fn ask(&self, method: &str, params: Value) -> Response {
        self.ask_with(method, params, json!({}))
    }
}

impl Direct for Client {
    fn ask_with(&self, method: &str, params: Value, extra: Value) -> Response {
        self.request("POST", "/", &envelope(method, params, extra))
    }
}
