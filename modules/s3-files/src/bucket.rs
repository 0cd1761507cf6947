//! Documents as objects: `lf-file:v1/<owner>/<id>` is the key `v1/<owner>/<id>` under the prefix.
//!
//! `object_store` cannot list multipart uploads, so each has a marker under `v1/uploads/`, by which
//! any host's sweep finds it after a crash.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use lf_documents::{DRAFT_TIMEOUT, LAYOUT, Object, unknown};
use lf_kit::methods::FileRef;
use lf_kit::protocol::slots::{FilePage, ListedFile, base_name};
use lf_kit::protocol::{CallError, code};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, Error, GetOptions, GetResult, ObjectStore, ObjectStoreExt,
};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;

const UPLOADS: &str = "uploads";
/// The keys of an object's metadata, whose values are percent-encoded.
const NAME: &str = "name";
const TYPE: &str = "type";
/// S3 lists no more keys than this at once.
const MAX_PAGE: usize = 1000;
/// A listing has no metadata, so each object is asked for its own.
const MAX_CONCURRENT_HEADS: usize = 32;

type Result<T> = std::result::Result<T, CallError>;

pub(crate) struct Bucket {
    client: AmazonS3,
    name: String,
    /// The prefix and the layout's version.
    root: String,
}

pub(crate) struct Label {
    name: String,
    content_type: String,
}

/// A multipart upload, and the parts that it has so far.
pub(crate) struct Upload {
    id: String,
    parts: Vec<PartId>,
}

#[derive(Deserialize)]
struct Marker {
    upload: String,
    /// When the draft was last known to be in use.
    at: Timestamp,
}

impl Label {
    pub fn new(name: &str, content_type: String) -> Self {
        Self { name: base_name(name).into(), content_type }
    }

    pub fn to_ref(&self, object: Object, size: u64) -> FileRef {
        object.to_ref(Some(self.name.clone()), Some(self.content_type.clone()), size)
    }

    fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::new();
        for (key, text) in [(NAME, &self.name), (TYPE, &self.content_type)] {
            let value = utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
            attributes.insert(Attribute::Metadata(key.into()), value.into());
        }
        // This is for the bucket's other tools. A header cannot hold every text.
        let is_plain = |byte: u8| byte.is_ascii_graphic() || byte == b' ';
        if !self.content_type.is_empty() && self.content_type.bytes().all(is_plain) {
            attributes.insert(Attribute::ContentType, self.content_type.clone().into());
        }
        attributes
    }
}

impl Bucket {
    pub fn new(client: AmazonS3, name: String, prefix: Path) -> Self {
        let root = format!("{prefix}/v{LAYOUT}").trim_start_matches('/').into();
        Self { client, name, root }
    }

    pub async fn put(&self, object: Object, label: &Label, bytes: Bytes) -> Result<()> {
        let (path, options) = (self.path(object)?, label.attributes().into());
        self.check(self.client.put_opts(&path, bytes.into(), options).await).map(drop)
    }

    /// `None` if there is no such document.
    pub async fn size(&self, object: Object) -> Result<Option<u64>> {
        Ok(self.head(object).await?.map(|head| head.meta.size))
    }

    /// `range` lies within the document.
    pub async fn read(&self, object: Object, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        self.if_found(self.client.get_range(&self.path(object)?, range).await)?.ok_or_else(unknown)
    }

    /// Lists the documents of `owner`'s owner by id.
    pub async fn list(
        &self,
        owner: Object,
        after: Option<String>,
        limit: usize,
    ) -> Result<FilePage> {
        let (ids, has_more) = self.keys(&owner.owner(), after, limit).await?;
        let objects = Vec::from_iter(ids.iter().filter_map(|id| owner.sibling(id)));
        let mut files = Vec::new();
        for objects in objects.chunks(MAX_CONCURRENT_HEADS) {
            let heads = Vec::from_iter(objects.iter().map(|&object| self.describe(object)));
            files.extend(try_join_all(heads).await?.into_iter().flatten());
        }
        Ok(FilePage { files, next: ids.last().filter(|_| has_more).cloned() })
    }

    /// Returns whether there was such a document.
    pub async fn delete(&self, object: Object) -> Result<bool> {
        let exists = self.head(object).await?.is_some();
        if exists {
            self.if_found(self.client.delete(&self.path(object)?).await)?;
        }
        Ok(exists)
    }

    pub async fn begin_upload(&self, object: Object, label: &Label) -> Result<Upload> {
        let (path, options) = (self.path(object)?, label.attributes().into());
        let id = self.check(self.client.create_multipart_opts(&path, options).await)?;
        Ok(Upload { id, parts: Vec::new() })
    }

    /// Keeps the upload from being swept for another hour.
    pub async fn mark_upload(&self, object: Object, upload: &Upload) -> Result<()> {
        let marker = json!({"upload": upload.id, "at": Timestamp::now()}).to_string();
        self.check(self.client.put(&self.marker(object)?, marker.into()).await).map(drop)
    }

    pub async fn upload_part(&self, object: Object, to: &mut Upload, bytes: Bytes) -> Result<()> {
        let path = self.path(object)?;
        let part = self.client.put_part(&path, &to.id, to.parts.len(), bytes.into()).await;
        to.parts.push(self.check(part)?);
        Ok(())
    }

    pub async fn complete_upload(&self, object: Object, upload: &Upload) -> Result<()> {
        let path = self.path(object)?;
        self.check(self.client.complete_multipart(&path, &upload.id, upload.parts.clone()).await)?;
        // If this fails, a sweep does it.
        let _ = self.client.delete(&self.marker(object)?).await;
        Ok(())
    }

    pub async fn abort_upload(&self, object: Object, upload: &Upload) -> Result<()> {
        self.if_found(self.client.abort_multipart(&self.path(object)?, &upload.id).await)?;
        self.if_found(self.client.delete(&self.marker(object)?).await).map(drop)
    }

    /// Aborts the abandoned uploads of every host, and returns how many uploads are left.
    pub async fn sweep_uploads(&self) -> Result<u64> {
        let (keys, has_more) = self.keys(UPLOADS, None, MAX_PAGE).await?;
        let mut left = u64::from(has_more);
        for object in Vec::from_iter(keys.iter().filter_map(|key| Object::from_key(key))) {
            let found = self.if_found(self.client.get(&self.marker(object)?).await)?;
            let Some(found) = found else { continue };
            let marker = serde_json::from_slice(&self.check(found.bytes().await)?);
            let Ok(Marker { upload: id, at }) = marker else { continue };
            if Duration::try_from(Timestamp::now().duration_since(at))
                .is_ok_and(|age| age > DRAFT_TIMEOUT)
            {
                self.abort_upload(object, &Upload { id, parts: Vec::new() }).await?;
            } else {
                left += 1;
            }
        }
        Ok(left)
    }

    /// A page of the keys in a folder of the root, without that folder, and whether more follow.
    async fn keys(
        &self,
        folder: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<(Vec<String>, bool)> {
        let prefix = format!("{}/{folder}/", self.root);
        let options = PaginatedListOptions {
            offset: after.map(|key| format!("{prefix}{key}")),
            max_keys: Some(limit.min(MAX_PAGE)),
            ..PaginatedListOptions::default()
        };
        let page = self.check(self.client.list_paginated(Some(&prefix), options).await)?;
        let paths = page.result.objects.iter().map(|object| object.location.as_ref());
        let keys = paths.filter_map(|path: &str| Some(path.strip_prefix(&prefix)?.to_owned()));
        Ok((keys.collect(), page.page_token.is_some()))
    }

    async fn describe(&self, object: Object) -> Result<Option<ListedFile>> {
        let Some(GetResult { meta, attributes, .. }) = self.head(object).await? else {
            return Ok(None);
        };
        let text = |key: &'static str| {
            let value = attributes.get(&Attribute::Metadata(key.into()))?;
            Some(percent_decode_str(value).decode_utf8_lossy().into_owned())
        };
        Ok(Some(ListedFile {
            r#ref: object.to_ref(text(NAME), text(TYPE), meta.size),
            stored_at: Timestamp::from_second(meta.last_modified.timestamp()).unwrap_or_default(),
        }))
    }

    async fn head(&self, object: Object) -> Result<Option<GetResult>> {
        let options = GetOptions { head: true, ..GetOptions::default() };
        self.if_found(self.client.get_opts(&self.path(object)?, options).await)
    }

    fn path(&self, object: Object) -> Result<Path> {
        self.below_root(&object.key())
    }

    fn marker(&self, object: Object) -> Result<Path> {
        self.below_root(&format!("{UPLOADS}/{}", object.key()))
    }

    fn below_root(&self, key: &str) -> Result<Path> {
        self.check(Path::parse(format!("{}/{key}", self.root)).map_err(Error::from))
    }

    fn if_found<T>(&self, outcome: object_store::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(Error::NotFound { .. }) => Ok(None),
            outcome => self.check(outcome).map(Some),
        }
    }

    fn check<T>(&self, outcome: object_store::Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            let (advice, retryable) = match error {
                Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
                    ("check the keys, and what they may do", false)
                }
                Error::NotFound { .. } => ("check that the bucket exists", false),
                _ => ("check `endpoint`, `region` and the server", true),
            };
            let message = format!("the bucket `{}` failed; {advice}: {error}", self.name);
            CallError { retryable, ..CallError::new(code::MODULE_ERROR, message) }
        })
    }
}
