//! Finds out whether a lazy module has work to schedule, and starts it as seldom as that allows.
//!
//! Only a running module can tell its manifest. So a lazy module is started once, and if it has no
//! periodic task, the store remembers that for as long as the module's files stay the same.

use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use lf_base::json;
use lf_call::modules::Module;
use lf_config::{ModuleSpec, Program, Source};
use lf_protocol::Manifest;
use lf_protocol::slots::{InstallKv, KvClient};

use crate::queues::stored;
use crate::shared::Shared;

/// How many of a module's files are looked at, nearest to its folder first.
const MAX_FILES: usize = 2000;
/// These hold dependencies, or files that change without the module changing.
const SKIPPED_FOLDERS: [&str; 4] = ["node_modules", "target", "venv", "__pycache__"];

pub struct LazyModule {
    shared: Shared,
    module: Arc<Module>,
    kv: InstallKv,
    /// Holds the fingerprint with which the module was found to have no periodic task.
    key: String,
    /// The fingerprint with which this host last started the module to read its manifest.
    read_with: Option<String>,
}

impl LazyModule {
    pub fn new(shared: Shared, module: Arc<Module>) -> Self {
        let kv = InstallKv::new(Arc::clone(&shared.queues.store), stored::INSTALL);
        Self { key: format!("taskless/{}", module.name()), shared, module, kv, read_with: None }
    }

    /// Starts the idle module, unless what it needs scheduled is known without that. A module
    /// that `is_subscribed` may have a subscription to withdraw, so it counts as having listens.
    pub async fn read_manifest(&mut self, is_subscribed: bool) -> Result<()> {
        let (module, spec) = (&self.module, self.module.spec());
        let current = tokio::task::spawn_blocking(move || fingerprint(&spec)).await?;
        if self.read_with.as_ref() == Some(&current) {
            return Ok(());
        }
        self.shared.listens.created.load().await?;
        let has_listens = is_subscribed || self.shared.listens.any_on(module, |_| true);
        let record = json::raw(&current);
        let is_taskless =
            self.kv.get(&self.key).await?.is_some_and(|old| old.get() == record.get());
        if is_taskless && (!has_listens || module.manifest().is_some()) {
            return Ok(());
        }
        let has_tasks = module.ready().await.map(|instance| !instance.manifest.periodic.is_empty());
        if !has_listens && !matches!(has_tasks, Ok(true)) {
            module.idle_if_unused().await;
        }
        if !has_tasks? {
            self.kv.set(&self.key, record).await?;
        }
        self.read_with = Some(current);
        Ok(())
    }

    /// Makes the next host start the module if `manifest` has a task, whatever its files look like.
    pub async fn note(&self, manifest: &Manifest) -> Result<()> {
        let is_lazy =
            self.module.spec().supervision().is_some_and(|own| own.idle_timeout.is_some());
        if is_lazy && !manifest.periodic.is_empty() {
            self.kv.delete(&self.key).await?;
        }
        Ok(())
    }
}

/// Changes when the module's command, environment or files do, or `lf` itself.
fn fingerprint(spec: &ModuleSpec) -> String {
    let mut parts = vec![env!("CARGO_PKG_VERSION").to_owned()];
    let mut files = files_under(spec.dir.clone());
    if let Source::Local(process) = &spec.source {
        parts.push(format!("{:?}", process.env));
        files.retain(|file| !file.starts_with(&process.state_dir));
        match &process.program {
            Program::Command { program, args } => {
                files.extend([program].into_iter().chain(args).map(|word| spec.dir.join(word)));
            }
            Program::Script { file, .. } | Program::Replay { file, .. } => files.push(file.clone()),
            Program::Bridge(bridge) => parts.push(bridge.module.into()),
            Program::Bundled(bundled) => parts.push(bundled.name.into()),
        }
    }
    parts.extend(files.iter().map(|file| {
        let found = fs::metadata(file).ok().filter(fs::Metadata::is_file);
        format!("{file:?} {:?}", found.map(|found| (found.len(), found.modified().ok())))
    }));
    stored::name_for(parts)
}

fn files_under(folder: PathBuf) -> Vec<PathBuf> {
    let (mut files, mut folders, mut room) = (Vec::new(), VecDeque::from([folder]), MAX_FILES);
    while let Some(folder) = folders.pop_front().filter(|_| room > 0) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(room) {
            room -= 1;
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                _ if name.starts_with('.') || SKIPPED_FOLDERS.contains(&&*name) => {}
                true => folders.push_back(entry.path()),
                false => files.push(entry.path()),
            }
        }
    }
    files.sort();
    files
}
