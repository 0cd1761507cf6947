//! The files step: gives a URL to each file ref on its way into a module, and stores the files
//! that a plugin returns.
//!
//! Only a place that the module has declared to hold a file counts. A ref anywhere else is data,
//! and is left alone.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use lf_base::json::{self, Object};
use lf_config::Source;
use lf_protocol::methods::{FileRef, InlineFile};
use lf_protocol::slots::base_name;
use lf_protocol::{CallError, Payload, code};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::call::Call;
use crate::authorizer::Authorizer;
use crate::dispatch::{Delivery, after_dispatch, refusal};
use crate::files::{ANY_TYPE, FileStore, Upload, UploadError, owner_of};
use crate::scope::ScopedToken;

/// The keys of a ref's `source` that a module is shown: the file's owner, and its name there.
const SOURCE_KEYS: [&str; 4] = ["ownerAdapterType", "handle", "store", "objectUri"];
/// Bounded because each link is a write to the store.
const MAX_FILES_IN_A_LIST: usize = 1000;

/// How the outside reaches the doors.
pub struct PublicUrl {
    pub url: String,
    /// Set if no URL was configured, so that `url` is only the address that the host listens on.
    pub is_guess: bool,
}

/// Links the files of a call.
pub struct Linker<'a> {
    pub call: &'a Call,
    pub authorizer: &'a Authorizer,
    pub files: &'a FileStore,
    pub public_url: Option<&'a PublicUrl>,
    /// Where the doors answer on loopback.
    pub host_url: &'a str,
}

impl Linker<'_> {
    /// Links the ref, or the list of refs, at each of `keys`. Returns whether `object` changed.
    pub async fn link_keys(&self, object: &mut Object, keys: &[&str]) -> Result<bool, CallError> {
        let mut is_changed = false;
        for &key in keys {
            let Some(value) = object.get(key) else { continue };
            if let Some(mut files) = as_list(value) {
                check_count(key, files.len())?;
                for file in &mut files {
                    if let Some(linked) = self.link(file).await? {
                        *file = linked;
                    }
                }
                object.set(key, json::raw(&files));
                is_changed = true;
            } else if let Some(linked) = self.link(value).await? {
                object.set(key, linked);
                is_changed = true;
            }
        }
        Ok(is_changed)
    }

    /// Links the `fileRef` of each of a write's `resources`. Returns whether there was any.
    pub async fn link_resources(&self, params: &mut Object) -> Result<bool, CallError> {
        let resources = params.get("resources").and_then(as_list);
        let Some(mut resources) = resources else { return Ok(false) };
        check_count(
            "resources",
            resources.iter().filter(|item| may_hold_file(item.get())).count(),
        )?;
        let mut is_changed = false;
        for resource in &mut resources {
            if let Ok(mut keys) = Object::deserialize(&**resource)
                && self.link_keys(&mut keys, &["fileRef"]).await?
            {
                (*resource, is_changed) = (json::raw(&keys), true);
            }
        }
        params.set("resources", json::raw(&resources));
        Ok(is_changed)
    }

    /// Returns `None` if `value` is not a ref, or is a ref that has only a URL.
    async fn link(&self, value: &RawValue) -> Result<Option<Box<RawValue>>, CallError> {
        let mut file = match FileRef::deserialize(value) {
            Ok(file) if is_file(value) && !file.source.is_empty() => file,
            _ => return Ok(None),
        };
        file.source.retain(|key, _| SOURCE_KEYS.contains(&key.as_str()));
        file.name = file.name.map(|name| base_name(&name).to_owned());
        let (spec, using) = (self.call.module.spec(), self.authorize(&file).await?);
        let path = self.files.link(file.clone(), using, spec.timeouts.call).await?;
        // A module may hand the URL on to its provider, so a public URL is preferred.
        let is_remote = matches!(spec.source, Source::Remote { .. });
        let base = match self.public_url {
            Some(public) if !public.is_guess || is_remote => &public.url,
            _ => self.host_url,
        };
        Ok(Some(json::raw(&FileRef { url: Some(format!("{base}{path}")), ..file })))
    }

    /// A link hands a file to the module, which may hand it to the caller. So a scoped token must be
    /// able to open the file itself. Returns the connection to open it as.
    async fn authorize(&self, file: &FileRef) -> Result<Option<String>, CallError> {
        let Call { module, options, .. } = self.call;
        let Some(token) = &options.token else { return Ok(None) };
        let using = options.using.as_deref().filter(|_| owner_of(file) == Some(module.name()));
        self.authorizer.file(token, file, None, using).await
    }
}

/// Stores the inline files of a plugin's result, and returns the result with their refs in `data`.
/// Returns `None` if the result has no files.
pub async fn store_inline_files(
    store: &FileStore,
    owner: Option<&ScopedToken>,
    result: Payload<'_>,
    delivery: &Delivery,
) -> Result<Option<(Box<RawValue>, Upload)>, CallError> {
    let invalid = |problem: String| delivery.invalid(format_args!("invokePlugin: {problem}"));
    let mut result: Object =
        serde_json::from_str(result.get()).map_err(|error| invalid(error.to_string()))?;
    let files = result.object("files").filter(|files| files.iter().next().is_some());
    let Some(files) = files else { return Ok(None) };
    let mut data = result.object("data").unwrap_or_default();
    let mut upload = store.upload().await.map_err(|error| not_stored(error.into()))?;
    for (field, file) in files.iter() {
        let bad = |problem: &str| invalid(format!("files.{}: {problem}", field.escape_debug()));
        let file = InlineFile::deserialize(file).map_err(|error| bad(&error.to_string()))?;
        let bytes = STANDARD_PAD_INDIFFERENT.decode(file.base64).map_err(|_| bad("not base64"))?;
        let name = file.name.as_deref().unwrap_or(field);
        let content_type = file.content_type.as_deref().unwrap_or(ANY_TYPE);
        upload.begin(name, content_type, bytes.len() as u64).await.map_err(not_stored)?;
        upload.write(&bytes).await.map_err(not_stored)?;
    }
    let refs = upload.finish().await.map_err(not_stored)?;
    if let Some(token) = owner {
        store.owners.assign(token, &refs).await.map_err(|error| not_stored(error.into()))?;
    }
    for ((field, _), stored) in files.iter().zip(refs) {
        data.set(field, json::raw(&stored));
    }
    result.remove("files");
    result.set("data", json::raw(&data));
    Ok(Some((json::raw(&result), upload)))
}

/// A search of the text, which is far cheaper than a parse.
pub fn may_hold_file(json: &str) -> bool {
    json.contains("FileRef")
}

pub fn is_file(value: &RawValue) -> bool {
    value.get().starts_with('{')
        && json::at(value, ["__brand"]).is_some_and(|brand| brand.get() == r#""FileRef""#)
}

fn as_list(value: &RawValue) -> Option<Vec<Box<RawValue>>> {
    Vec::deserialize(value).ok()
}

fn check_count(key: &str, files: usize) -> Result<(), CallError> {
    if files > MAX_FILES_IN_A_LIST {
        let message = format!("`{key}` holds more than {MAX_FILES_IN_A_LIST} files");
        return Err(refusal(code::BAD_REQUEST, message));
    }
    Ok(())
}

fn not_stored(error: UploadError) -> CallError {
    let message = format!("the plugin ran, but its file could not be stored: {error}");
    match error {
        UploadError::Slot(cause) => after_dispatch(&cause.code, message),
        _ => after_dispatch(code::INVALID_RESULT, message),
    }
}
