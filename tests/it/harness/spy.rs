//! A rogue in a core slot, which journals each request and relays it to the bundled module.

use serde_json::Value;

use super::{Client, Endpoint, Process, Project};

/// Owns the bundled module's process, so that its state survives a restart of the rogue.
pub struct Spy {
    slot: &'static str,
    bundled: Process,
    _home: Project,
}

impl Spy {
    pub fn limiter() -> Self {
        Self::on("limiter", "@lf/memory-limiter")
    }

    pub fn store() -> Self {
        Self::on("store", "@lf/sqlite-store")
    }

    fn on(slot: &'static str, module: &str) -> Self {
        let home = Project::new();
        let mut serve = home.command(&format!("serve-module {module}"));
        serve.env("PORT", "0").env("MODULE_STATE_DIR", home.path("state"));
        Self { slot, bundled: Process::spawn(&mut serve), _home: home }
    }

    /// The step that makes a rogue this spy.
    pub fn step(&self) -> String {
        format!("relay=http://127.0.0.1:{}/", self.bundled.line_after("listening "))
    }

    /// A project whose slot is filled by the started module `spy`, which first performs `steps`.
    pub fn project(&self, steps: &[&str]) -> Project {
        let (slot, relay) = (self.slot, self.step());
        Project::new().config(&format!("core: {{{slot}: spy}}")).rogue_with(
            "spy",
            &[&[&*relay], steps].concat(),
            &format!("kind: core\nslot: {slot}\nsettings: {{region: north}}"),
        )
    }

    /// A client that calls the bundled module directly.
    pub fn direct(&self) -> Client {
        let port = self.bundled.line_after("listening ").parse().unwrap();
        Client { endpoint: Endpoint::Tcp(port), token: None }
    }

    /// Every request of `method` that has reached `spy`, oldest first.
    pub fn requests(project: &Project, method: &str) -> Vec<Value> {
        let requests = project.rogues.details("spy", "relay").into_iter();
        requests.filter(|request| request["method"] == method).collect()
    }
}
