//! Modules that are one `.mjs` or `.py` file, run on a kit that the binary carries.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use lf_config::Language;
use sha2::{Digest, Sha256};

pub struct Kit {
    language: Language,
    /// The name of the folder that the files must be in.
    package: &'static str,
    /// The file to run.
    runner: &'static str,
    files: &'static [(&'static str, &'static str)],
}

impl Kit {
    /// The kit that runs `file`, going by its name.
    pub fn of(file: &Path) -> Option<Self> {
        let language = Language::of(file)?;
        let (package, runner, files): (_, _, &[_]) = match language {
            Language::Node => ("kit", "run.mjs", include!(concat!(env!("OUT_DIR"), "/node.rs"))),
            Language::Python => {
                ("lf_kit", "__main__.py", include!(concat!(env!("OUT_DIR"), "/python.rs")))
            }
        };
        Some(Self { language, package, runner, files })
    }

    /// The command that serves `file`, with the kit unpacked below `parent`.
    pub fn command(&self, file: &Path, parent: &Path) -> anyhow::Result<Command> {
        let package = self
            .unpack(parent)
            .with_context(|| format!("cannot unpack the kit in {}", parent.display()))?;
        let mut command = Command::new(self.language.interpreter(file, &std::env::current_dir()?));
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
            // The file is renamed into place, since another instance may be reading it.
            if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
                let temp = package.join(format!(".{}", std::process::id()));
                fs::write(&temp, text).and_then(|()| fs::rename(&temp, &path))?;
            }
        }
        Ok(package)
    }
}
