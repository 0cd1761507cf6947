//! Modules that are one `.mjs` or `.py` file, run on a kit that the binary carries.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use sha2::{Digest, Sha256};

pub struct Kit {
    extension: &'static str,
    interpreter: &'static str,
    /// An interpreter within a module's folder, which is preferred.
    own_interpreter: Option<&'static str>,
    /// The name of the folder that the files must be in, and the one of them to run.
    package: &'static str,
    runner: &'static str,
    files: &'static [(&'static str, &'static str)],
}

const KITS: &[Kit] = &[
    Kit {
        extension: "mjs",
        interpreter: "node",
        own_interpreter: None,
        package: "kit",
        runner: "run.mjs",
        files: include!(concat!(env!("OUT_DIR"), "/node.rs")),
    },
    Kit {
        extension: "py",
        interpreter: "python3",
        own_interpreter: Some(".venv/bin/python"),
        package: "lf_kit",
        runner: "__main__.py",
        files: include!(concat!(env!("OUT_DIR"), "/python.rs")),
    },
];

impl Kit {
    /// The kit that runs `file`, going by its name.
    pub fn of(file: &Path) -> Option<&'static Self> {
        KITS.iter().find(|kit| file.extension().is_some_and(|it| it == kit.extension))
    }

    /// The program that runs `file` for a module in `dir`: a path, or a name to find on `PATH`.
    pub fn interpreter(&self, file: &Path, dir: &Path) -> PathBuf {
        let folders = file.parent().into_iter().chain([dir]);
        let mut own = folders.filter_map(|folder| Some(folder.join(self.own_interpreter?)));
        own.find(|path| path.symlink_metadata().is_ok()).unwrap_or_else(|| self.interpreter.into())
    }

    /// The command that serves `file`, with the kit unpacked below `parent`.
    pub fn command(&self, file: &Path, parent: &Path) -> anyhow::Result<Command> {
        let package = self
            .unpack(parent)
            .with_context(|| format!("cannot unpack the kit in {}", parent.display()))?;
        let mut command = Command::new(self.interpreter(file, &std::env::current_dir()?));
        command.arg(package.join(self.runner)).arg(file);
        Ok(command)
    }

    /// The folder is named for its contents, so that two versions of `lf` never share one.
    fn unpack(&self, parent: &Path) -> anyhow::Result<PathBuf> {
        let user = nix::unistd::geteuid().as_raw();
        let digest =
            self.files.iter().fold(Sha256::new(), |digest, (_, text)| digest.chain_update(text));
        let folder =
            parent.join(format!(".lf-kit-{user}-{}", hex::encode(&digest.finalize()[..6])));
        let package = folder.join(self.package);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let found = folder.symlink_metadata()?;
        anyhow::ensure!(
            found.is_dir() && found.uid() == user,
            "{} is someone else's",
            folder.display()
        );
        fs::create_dir_all(&package)?;
        for (name, text) in self.files {
            let path = package.join(name);
            // By way of a rename, as another copy of the module may be reading it.
            if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
                let draft = package.join(format!(".{}", std::process::id()));
                fs::write(&draft, text).and_then(|()| fs::rename(&draft, &path))?;
            }
        }
        Ok(package)
    }
}
