//! Loads projects written to temporary folders.

mod events;
mod modules;
mod otel;
mod processes;
mod project;
mod secrets;
mod syntax;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use lf_discovery::{Environment, Location};
use lf_yaml::Problems;

use super::*;

/// Reading a project opens no slot, so these are never built.
const BUNDLE: Bundle = Bundle(&[
    Bundled::new("@lf/acme-crm", || panic!()),
    Bundled::new("@lf/files", || panic!()).with_default_slot(SlotFactory::Files(|_, _| panic!())),
    Bundled::new("@lf/limiter", || panic!()).with_default_slot(SlotFactory::Limiter(|_| panic!())),
    Bundled::new("@lf/store", || panic!()).with_default_slot(SlotFactory::Store(|_| panic!())),
    Bundled::new("@lf/text", || panic!()),
]);

struct Folder {
    root: PathBuf,
    env: Environment,
    _guard: tempfile::TempDir,
}

impl Folder {
    /// A project with this `lf.yaml`.
    fn new(lf_yaml: &str) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let root = guard.path().canonicalize().unwrap();
        let env = Environment { cwd: root.clone(), ..Environment::default() };
        Self { root, env, _guard: guard }.file("lf.yaml", lf_yaml)
    }

    /// A project whose one module, `m`, has these keys from its second line on.
    fn with_module(keys: &str) -> Self {
        Self::new("").module("m", &format!("name: m\n{keys}"))
    }

    fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn mode(self, path: &str, mode: u32) -> Self {
        fs::set_permissions(self.root.join(path), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    fn module(self, folder: &str, yaml: &str) -> Self {
        self.file(&format!("externals/{folder}/lf-external.yaml"), yaml)
    }

    fn secrets(self, yaml: &str) -> Self {
        self.file(".lf/secrets.yaml", yaml).mode(".lf/secrets.yaml", 0o600)
    }

    fn var(mut self, name: &str, value: &str) -> Self {
        self.env.vars.insert(name.into(), value.into());
        self
    }

    fn location(&self) -> Location {
        Location::find_in(None, &self.env).unwrap()
    }

    fn inspect(&self) -> (Project, Problems) {
        Project::inspect_in(&self.location(), BUNDLE, &self.env)
    }

    #[track_caller]
    fn load(&self) -> Project {
        let (project, problems) = self.inspect();
        assert!(problems.is_empty(), "{problems}");
        project
    }

    #[track_caller]
    fn spec(&self) -> ModuleSpec {
        ModuleSpec::clone(&self.load().modules[0])
    }

    #[track_caller]
    fn process(&self) -> Process {
        let Source::Local(process) = self.spec().source else { panic!("not a local module") };
        process
    }

    fn names(&self) -> Vec<String> {
        self.load().modules.iter().map(|module| module.name.clone()).collect()
    }

    /// The problems as shown to someone in the project's folder.
    fn problems(&self) -> String {
        self.inspect().1.to_string().replace(&format!("{}/", self.root.display()), "")
    }

    /// There is one problem for each of `parts`, in order, and it holds that text.
    #[track_caller]
    fn refuses(&self, parts: &[&str]) {
        let shown = self.problems();
        let fits = shown.lines().zip(parts).all(|(line, part)| line.contains(part));
        assert!(fits && shown.lines().count() == parts.len(), "wanted {parts:#?}, got:\n{shown}");
    }
}
