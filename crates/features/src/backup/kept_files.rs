//! Carries the files that are in a store through an import that replaces the rest of it.
//!
//! An export from before the files moved into the store has none, so the store's are the only ones.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use lf_protocol::CallError;
use lf_protocol::slots::{Archive, InstallKv, KvClient, Part, Store};
use serde_json::Deserializer;

use super::failure::failure;

pub(super) async fn are_in(store: &Arc<dyn Store>) -> Result<bool, CallError> {
    let files = InstallKv::new(Arc::clone(store), lf_store_files::NAME);
    Ok(!files.page("", None, Some(1)).await?.0.is_empty())
}

pub(super) fn is_file(part: &Part) -> bool {
    matches!(part, Part::Entry { install, .. } if install == lf_store_files::NAME)
}

/// Copies the store's files to a nameless file in `folder`, and gives them back as parts.
pub(super) async fn set_aside(
    archive: &dyn Archive,
    folder: &Path,
) -> Result<impl Iterator<Item = Result<Part, CallError>> + Send + use<>> {
    let mut copy = BufWriter::new(tempfile::tempfile_in(folder)?);
    let mut sink = |part: Part| match is_file(&part) {
        true => serde_json::to_writer(&mut copy, &part).map_err(not_kept),
        false => Ok(()),
    };
    archive.export(&mut sink).await?;
    let mut copy: File = copy.into_inner()?;
    copy.rewind()?;
    let parts = Deserializer::from_reader(BufReader::new(copy)).into_iter();
    Ok(parts.map(|part| part.map_err(not_kept)))
}

fn not_kept(error: serde_json::Error) -> CallError {
    failure(format!("cannot keep the stored files: {error}"))
}
