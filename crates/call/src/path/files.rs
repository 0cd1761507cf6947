//! Gives a URL to each file on its way into a module.
//!
//! A file is what the module has declared to be one. A ref anywhere else is data, and is left alone.

use lf_base::json;
use lf_base::json::Object;
use lf_config::Source;
use lf_protocol::methods::{FieldKind, FileRef};
use lf_protocol::slots::base_name;
use lf_protocol::{CallError, code};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Call;
use crate::dispatch::refusal;

/// All that a ref's `source` says to a module: whose the file is, and its name there.
const SOURCE_KEYS: [&str; 4] = ["ownerAdapterType", "handle", "store", "objectUri"];
/// Each link is a write to the store.
const MAX_FILES_IN_A_LIST: usize = 1000;

impl Call {
    pub(super) async fn link_files_of_write(
        &self,
        mut params: Object,
    ) -> Result<Option<Object>, CallError> {
        let mut is_changed = false;
        if let Some(mut fields) = params.object("fields").filter(may_hold_files) {
            let described =
                self.caller().type_named(&params.text("recordType").unwrap_or_default()).await?;
            let files =
                described.iter().flat_map(|it| &it.fields).filter(|it| it.kind == FieldKind::File);
            let names: Vec<_> = files.map(|field| field.display_name.as_str()).collect();
            if self.link_files(&mut fields, &names).await? {
                params.set("fields", json::raw(&fields));
                is_changed = true;
            }
        }
        if let Some(mut resources) = params.get("resources").and_then(list) {
            check_count(
                "resources",
                resources.iter().filter(|it| it.get().contains("FileRef")).count(),
            )?;
            for resource in &mut resources {
                if let Ok(mut keys) = Object::deserialize(&**resource)
                    && self.link_files(&mut keys, &["fileRef"]).await?
                {
                    (*resource, is_changed) = (json::raw(&keys), true);
                }
            }
            params.set("resources", json::raw(&resources));
        }
        Ok(is_changed.then_some(params))
    }

    /// Links the ref, or each of the list of refs, at each of these keys. Says whether there was any.
    pub(super) async fn link_files(
        &self,
        object: &mut Object,
        keys: &[&str],
    ) -> Result<bool, CallError> {
        let mut is_changed = false;
        for &key in keys {
            let Some(value) = object.get(key) else { continue };
            let linked = match list(value) {
                Some(files) => self.link_each(key, files).await?,
                None => self.link(value).await?,
            };
            if let Some(linked) = linked {
                object.set(key, linked);
                is_changed = true;
            }
        }
        Ok(is_changed)
    }

    async fn link_each(
        &self,
        key: &str,
        mut files: Vec<Box<RawValue>>,
    ) -> Result<Option<Box<RawValue>>, CallError> {
        check_count(key, files.len())?;
        for file in &mut files {
            if let Some(linked) = self.link(file).await? {
                *file = linked;
            }
        }
        Ok(Some(json::raw(&files)))
    }

    /// `None` for what is no ref, and for a ref that is only a URL already.
    async fn link(&self, value: &RawValue) -> Result<Option<Box<RawValue>>, CallError> {
        let file = FileRef::deserialize(value)
            .ok()
            .filter(|file| is_file(value) && !file.source.is_empty());
        let Some(mut file) = file else { return Ok(None) };
        file.source.retain(|key, _| SOURCE_KEYS.contains(&key.as_str()));
        file.name = file.name.map(|name| base_name(&name).to_owned());
        let spec = self.module.spec();
        let path = self.path.files.link(file.clone(), spec.timeouts.call).await?;
        // A module may hand the URL on to its provider, so a public one is best where there is one.
        let base = match self.path.public_url.get() {
            Some(public) if !public.is_guess || matches!(spec.source, Source::Remote { .. }) => {
                &public.url
            }
            _ => &self.path.host_info.host_url,
        };
        Ok(Some(json::raw(&FileRef { url: Some(format!("{base}{path}")), ..file })))
    }
}

fn may_hold_files(fields: &Object) -> bool {
    fields.iter().any(|(_, value)| value.get().contains("FileRef"))
}

pub fn is_file(value: &RawValue) -> bool {
    value.get().starts_with('{')
        && json::at(value, ["__brand"]).is_some_and(|it| it.get() == r#""FileRef""#)
}

fn check_count(key: &str, files: usize) -> Result<(), CallError> {
    let too_many = || format!("`{key}` holds more than {MAX_FILES_IN_A_LIST} files");
    (files <= MAX_FILES_IN_A_LIST)
        .then_some(())
        .ok_or_else(|| refusal(code::BAD_REQUEST, too_many()))
}

fn list(value: &RawValue) -> Option<Vec<Box<RawValue>>> {
    Vec::deserialize(value).ok()
}
