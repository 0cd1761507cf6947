//! Changes the key that a store's secrets are encrypted with.
//!
//! The new key is put on disk beside the old one, and only then is the store rewritten, in one
//! transaction. A host uses whichever of the keys opens the store, so a kill at any point is safe.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use lf_call::credentials::{Key, change_keys, read_keys};
use lf_config::{KeySource, Project};
use lf_discovery::{Lock, state};
use lf_protocol::slots::{Archive, Part};
use serde::Serialize;

use super::failure::{failure, without_code};
use super::sealed::Keyring;
use super::store;

pub struct Rotation {
    /// Whether the user has put the new key first among the keys, so that none is made.
    pub uses_first: bool,
    /// Whether to leave only the new key in the key's file.
    pub drops_old: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rotated {
    /// How many records are encrypted with the new key.
    pub records: u64,
    /// How many records no key opens. They are left as they were.
    pub damaged: u64,
    /// `None` if a variable gives the keys.
    pub key_file: Option<PathBuf>,
    /// How many keys follow the new one.
    pub old_keys: usize,
}

impl Rotation {
    /// No host may be running, since a host keeps its key in memory.
    pub async fn run(&self, project: &Project) -> Result<Rotated> {
        let source = &project.key;
        let makes_key = !self.uses_first && !matches!(source, KeySource::Variable(_));
        let mut keys = read_keys(source)?;
        self.check(source, makes_key || keys.len() > 1)?;
        state::prepare(&project.location)?;
        let lock = Lock::acquire(&project.location.state_dir).await;
        let _lock = lock.context("a change of key needs every host stopped")?;
        let bundled = store::open(project).await?;
        let archive = store::archive(&*bundled.store)?;

        // This changes nothing. It finds every reason to refuse before a key is made.
        let mut keyring = Keyring::new(keys.clone());
        rewrite(archive, |part| keyring.survey(part).map(|()| None)).await?;
        keyring.check(source)?;

        if makes_key {
            let advice =
                "to supply the new key, put it on the file's first line and add --use-first";
            let added = change_keys(source, |keys| keys.insert(0, Key::random()));
            let added = added.map_err(|error| anyhow!("{error:#}; {advice}"))?;
            // A key that is still in its former file is not among those.
            keys.retain(|key| !added.contains(key));
            keys = [added, keys].concat();
        }
        let new = keys.first().context("there is no encryption key")?.clone();
        let mut keyring = Keyring::new(keys.clone());
        rewrite(archive, |part| keyring.reseal(part, &new)).await?;
        if self.drops_old {
            let dropped = change_keys(source, |keys| *keys = vec![new]);
            keys = dropped.context("the store has its new key, but the old one was not dropped")?;
        }
        Ok(Rotated {
            records: keyring.opened(),
            damaged: keyring.unopened,
            key_file: source.file().map(Into::into),
            old_keys: keys.len() - 1,
        })
    }

    fn check(&self, source: &KeySource, has_new_key: bool) -> Result<()> {
        match source {
            KeySource::Variable(_) if !has_new_key || self.drops_old => bail!(
                "lf cannot change LF_SECRETS_KEY; make a key with `openssl rand -hex 32`, set the \
                 variable to NEW,OLD, run `lf secrets rotate`, and then set it to NEW"
            ),
            KeySource::Default { .. } if self.drops_old => bail!(
                "this user's other projects may need the old key {source}; if there are none, name \
                 that file in LF_SECRETS_KEY_FILE and run this again"
            ),
            _ => ensure!(
                has_new_key,
                "there is no new key {source}; put one on the first line, above the old one"
            ),
        }
        Ok(())
    }
}

async fn rewrite(
    archive: &dyn Archive,
    mut edit: impl FnMut(&Part) -> Result<Option<String>> + Send,
) -> Result<()> {
    let mut edit = |part: &Part| edit(part).map_err(|error| failure(format!("{error:#}")));
    archive.rewrite(&mut edit).await.map_err(without_code)
}
