//! A document's life, as changes to its record.
//!
//! Each change is a compare-and-set, so hosts need no lock, and a document is visible only once all
//! its parts are durable. A draft or a deletion also has a key under `unfinished/`, by which a sweep
//! finds what a crash has left.

use jiff::Timestamp;
use lf_base::{clock, json};
use lf_documents::{DRAFT_TIMEOUT, Object, unknown};
use lf_kit::methods::FileRef;
use lf_kit::protocol::slots::{FilePage, FileRange, KvEntry, ListedFile};
use lf_kit::protocol::{CallError, code};
use serde::Deserialize;

use crate::parts::{self, Kv, MAX_WRITE};
use crate::record::{Record, State};

const RECORDS: &str = "documents/";
/// Each value is the time at which the work began.
const UNFINISHED: &str = "unfinished/";

type Result<T> = std::result::Result<T, CallError>;

pub(crate) struct Documents<K>(pub K);

impl<K: Kv> Documents<K> {
    /// Makes an empty draft, in place of any earlier one. Returns false if the document is stored.
    pub async fn begin(&self, object: Object, draft: Record) -> Result<bool> {
        loop {
            let found = self.record(object).await?;
            if found.as_ref().is_some_and(|record| record.state == State::Stored) {
                return Ok(false);
            }
            self.mark_unfinished(object).await?;
            if self.replace(object, found.as_ref(), &draft).await? {
                return Ok(true);
            }
        }
    }

    pub async fn write(&self, object: Object, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut draft = self.draft(object).await?;
        if offset != draft.size {
            let message = format!("offset: the draft has {} bytes, not {offset}", draft.size);
            return Err(CallError::new(code::BAD_REQUEST, message));
        }
        for bytes in bytes.chunks(MAX_WRITE) {
            parts::append(&self.0, object, draft.size, bytes).await?;
            let grown = draft.with(State::Draft, draft.size + bytes.len() as u64, Timestamp::now());
            if !self.replace(object, Some(&draft), &grown).await? {
                // A deletion may have passed these parts before they were written.
                if self.record(object).await?.is_none_or(|record| record.state == State::Deleted) {
                    parts::delete(&self.0, object, draft.size..draft.size).await?;
                }
                return Err(overtaken());
            }
            draft = grown;
        }
        Ok(())
    }

    /// Give the `size` that the draft must have if another writer may have begun it anew.
    pub async fn finish(
        &self,
        object: Object,
        size: Option<u64>,
        at: Timestamp,
    ) -> Result<FileRef> {
        let draft = self.draft(object).await?;
        let stored = draft.with(State::Stored, size.unwrap_or(draft.size), at);
        if stored.size != draft.size || !self.replace(object, Some(&draft), &stored).await? {
            return Err(overtaken());
        }
        // If this fails, a sweep does it.
        let _ = self.0.delete(&key(UNFINISHED, object)).await;
        Ok(draft.into_ref(object))
    }

    /// `None` unless the document is stored.
    pub async fn size(&self, object: Object) -> Result<Option<u64>> {
        let stored = self.record(object).await?.filter(|record| record.state == State::Stored);
        Ok(stored.map(|record| record.size))
    }

    pub async fn read(&self, object: Object, offset: u64, length: u64) -> Result<FileRange> {
        let size = self.size(object).await?.ok_or_else(unknown)?;
        match parts::read(&self.0, object, offset..offset.saturating_add(length).min(size)).await {
            Err(_) if self.size(object).await?.is_none() => Err(unknown()),
            bytes => Ok(FileRange { bytes: bytes?, size }),
        }
    }

    /// Lists the documents of `owner`'s owner by id. One whose record is unreadable is left out.
    pub async fn list(
        &self,
        owner: Object,
        after: Option<String>,
        limit: usize,
    ) -> Result<FilePage> {
        let prefix = format!("{RECORDS}{}/", owner.owner());
        let after = after.map(|id| format!("{prefix}{id}"));
        let (entries, next) = self.0.page(&prefix, after, Some(limit)).await?;
        let listed = |KvEntry { key, value }: KvEntry| {
            let object = owner.sibling(key.strip_prefix(&prefix)?)?;
            let record = Record::read(object, &value).ok()?;
            (record.state == State::Stored)
                .then(|| ListedFile { stored_at: record.at, r#ref: record.into_ref(object) })
        };
        Ok(FilePage {
            files: entries.into_iter().filter_map(listed).collect(),
            next: next.and_then(|key| Some(key.strip_prefix(&prefix)?.into())),
        })
    }

    /// Returns whether there was a document or a draft.
    pub async fn delete(&self, object: Object) -> Result<bool> {
        while let Some(record) = self.record(object).await? {
            self.mark_unfinished(object).await?;
            if self.purge(object, &record).await? {
                return Ok(record.state != State::Deleted);
            }
        }
        Ok(false)
    }

    /// Deletes abandoned drafts and completes abandoned deletions. Returns how many are left.
    pub async fn sweep(&self) -> Result<u64> {
        let is_recent = |at| clock::after(at, DRAFT_TIMEOUT) > Timestamp::now();
        let mut left = 0;
        for KvEntry { key, value } in self.0.list(UNFINISHED).await? {
            let Some(object) = key.strip_prefix(UNFINISHED).and_then(Object::from_key) else {
                continue;
            };
            if Timestamp::deserialize(&*value).is_ok_and(is_recent) {
                left += 1;
                continue;
            }
            match self.record(object).await?.filter(|record| record.state != State::Stored) {
                Some(record) if is_recent(record.at) => left += 1,
                Some(record) => left += u64::from(!self.purge(object, &record).await?),
                None => _ = self.0.delete(&key).await?,
            }
        }
        Ok(left)
    }

    /// Deletes all of a document, unless its record has changed. Returns whether it did.
    async fn purge(&self, object: Object, record: &Record) -> Result<bool> {
        let deleted = record.with(State::Deleted, record.size, record.at);
        if !self.replace(object, Some(record), &deleted).await? {
            return Ok(false);
        }
        parts::delete(&self.0, object, 0..record.size).await?;
        self.0.delete(&key(RECORDS, object)).await?;
        self.0.delete(&key(UNFINISHED, object)).await.map(|_| true)
    }

    async fn record(&self, object: Object) -> Result<Option<Record>> {
        let text = self.0.get(&key(RECORDS, object)).await?;
        text.map(|text| Record::read(object, &text)).transpose()
    }

    async fn draft(&self, object: Object) -> Result<Record> {
        self.record(object).await?.filter(|record| record.state == State::Draft).ok_or_else(unknown)
    }

    async fn replace(&self, object: Object, old: Option<&Record>, new: &Record) -> Result<bool> {
        let key = key(RECORDS, object);
        // A record may have members that this version does not know, so its own text is compared.
        let text = if old.is_some() { self.0.get(&key).await? } else { None };
        let found = text.as_deref().map(|text| Record::read(object, text)).transpose()?;
        Ok(found.as_ref() == old && self.0.compare_and_set(&key, text, json::raw(new)).await?)
    }

    async fn mark_unfinished(&self, object: Object) -> Result<()> {
        self.0.set(&key(UNFINISHED, object), json::raw(&Timestamp::now())).await
    }
}

fn key(prefix: &str, object: Object) -> String {
    format!("{prefix}{}", object.key())
}

fn overtaken() -> CallError {
    CallError::new(code::BAD_REQUEST, "objectUri: another writer has changed or deleted the draft")
}
