//! A company's `Deck` file. The bytes are stored in the module's folder under a random handle, and
//! the record holds a ref to them. A file is written before its record and removed after it.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;

use lf_kit::methods::{Fields, FileRef, FileUrl, ResolveFileRef};
use lf_kit::{Ctx, Error, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::schema::{ADAPTER_TYPE, DECK};

/// Fetches the deck that a write carries, if any, and puts the CRM's own ref in its place.
pub(crate) async fn save(ctx: &Ctx, fields: &mut Fields) -> Result<()> {
    let Some(value) = fields.get_mut(DECK).filter(|value| !value.is_null()) else { return Ok(()) };
    let given = FileRef::deserialize(&*value).ok().filter(|file| file.url.is_some());
    let problem =
        "expected a file ref with a `url`; upload the file, and write the ref that you get";
    let given = given.ok_or_else(|| Error::bad_request(format!("fields.{DECK}"), problem))?;
    let handle = hex::encode(rand::random::<[u8; 16]>());
    let folder = folder()?;
    fs::create_dir_all(&folder)?;
    let path = folder.join(&handle);
    let size = ctx.save_file(&given, &path).await.inspect_err(|_| drop(fs::remove_file(&path)))?;
    // The file must be as durable as the record that will refer to it.
    File::open(&path)?.sync_all()?;
    File::open(&folder)?.sync_all()?;
    let source = [("ownerAdapterType", ADAPTER_TYPE), ("handle", &handle)];
    let source = source.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    *value = serde_json::to_value(FileRef { size: Some(size.into()), source, url: None, ..given })?;
    Ok(())
}

/// Removes the file of the deck in `fields`, which no record refers to any more. A failure only
/// wastes space.
pub(crate) fn discard(fields: &Fields) {
    if let Some(path) = fields.get(DECK).and_then(|deck| path(&deck["source"]["handle"])) {
        let _ = fs::remove_file(path);
    }
}

pub(crate) async fn resolve(ctx: Ctx, ResolveFileRef { r#ref }: ResolveFileRef) -> Result<FileUrl> {
    let path = r#ref.source.get("handle").and_then(path).filter(|path| path.exists());
    let problem = "no such file; read its company again";
    let path = path.ok_or_else(|| Error::bad_request("ref.source.handle", problem))?;
    Ok(FileUrl { url: ctx.offer_file(path)?, content_type: r#ref.content_type })
}

/// A handle comes from a caller, so only hex digits are accepted: they cannot leave the folder.
fn path(handle: &Value) -> Option<PathBuf> {
    let handle = handle.as_str().filter(|text| text.len() == 32 && hex::decode(text).is_ok())?;
    Some(folder().ok()?.join(handle))
}

fn folder() -> Result<PathBuf> {
    let state = env::var_os("MODULE_STATE_DIR").filter(|folder| !folder.is_empty());
    let problem = "there is nowhere to keep a file; set MODULE_STATE_DIR";
    Ok(PathBuf::from(state.ok_or_else(|| Error::failed(problem).retryable(false))?).join("decks"))
}
