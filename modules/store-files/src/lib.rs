//! `@lf/store-files`: the `files` slot, kept as kv values. Hosts that share a store share its
//! documents, and an export of the store holds them.

mod documents;
mod door;
mod parts;
mod record;

use std::sync::Arc;

use lf_documents::{OPTIONAL_METHODS, Object, unknown};
use lf_kit::Module;
use lf_kit::methods::FileRef;
use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::{
    BeginDraft, DeleteFile, FilePage, FileRange, Files, FinishDrafts, InstallKv, ListFiles,
    ListedFile, OpenFile, OpenedFile, Outcome, OwnsFile, PutFile, ReadRange, Store, SweepDrafts,
    WriteDraft, base_name,
};

use self::documents::Documents;
use self::door::KvDoor;
use self::parts::Kv;
use self::record::Record;
pub use self::record::VERSION;

/// The module's name, and the install that holds the documents.
pub const NAME: &str = "@lf/store-files";

/// The documents in `store`.
pub fn files(store: Arc<dyn Store>) -> Arc<dyn Files> {
    Arc::new(Documents(InstallKv::new(store, NAME)))
}

/// The file store as a standalone module, which keeps documents in its own install's kv.
pub fn module() -> Module {
    lf_documents::module("store-files", |ctx| Ok(Arc::new(Documents(KvDoor(ctx.kv().clone())))))
        .about("Files in the store", "Keeps documents in the store, where every host finds them.")
}

/// Copies a document of another bundled module into `store`, under the same URI. It is durable when
/// this returns. A copy that fails leaves a draft, which the next copy or a sweep disposes of.
/// Hosts that share a folder may copy one document at once, and then the one that is overtaken fails.
pub async fn copy(
    store: Arc<dyn Store>,
    from: &dyn Files,
    file: &ListedFile,
) -> Result<(), CallError> {
    let uri = file.r#ref.source.get("objectUri").and_then(|uri| uri.as_str()).unwrap_or_default();
    let (documents, object) = (Documents(InstallKv::new(store, NAME)), Object::parse(uri)?);
    let draft = Record::draft(file.r#ref.name.clone(), file.r#ref.content_type.clone());
    if !documents.begin(object, draft).await? {
        return Ok(());
    }
    let mut offset = 0;
    loop {
        let range = ReadRange { object_uri: uri.into(), offset, length: parts::MAX_WRITE as u32 };
        let bytes = from.read_range(range).await?.bytes;
        if bytes.is_empty() {
            return documents.finish(object, Some(offset), file.stored_at).await.map(drop);
        }
        documents.write(object, offset, &bytes).await?;
        offset += bytes.len() as u64;
    }
}

impl<K: Kv> Files for Documents<K> {
    fn put(&self, PutFile { tenant, name, content_type, bytes }: PutFile) -> Outcome<'_, FileRef> {
        Box::pin(async move {
            let object_uri = self.begin_draft(BeginDraft { tenant, name, content_type }).await?;
            self.write_draft(WriteDraft { object_uri: object_uri.clone(), offset: 0, bytes })
                .await?;
            let finish = FinishDrafts { object_uris: vec![object_uri] };
            self.finish_drafts(finish).await?.pop().ok_or_else(unknown)
        })
    }

    fn owns(&self, OwnsFile { object_uri, tenant }: OwnsFile) -> Outcome<'_, bool> {
        Box::pin(async move {
            let Some(object) = Object::owned(&object_uri, &tenant)? else { return Ok(false) };
            Ok(self.size(object).await?.is_some())
        })
    }

    fn open(&self, OpenFile { object_uri }: OpenFile) -> Outcome<'_, OpenedFile> {
        Box::pin(async move {
            let whole = self.read(Object::parse(&object_uri)?, 0, u64::MAX).await?;
            Ok(OpenedFile { bytes: whole.bytes })
        })
    }

    fn optional_methods(&self) -> &[&str] {
        OPTIONAL_METHODS
    }

    fn read_range(&self, range: ReadRange) -> Outcome<'_, FileRange> {
        Box::pin(async move {
            self.read(Object::parse(&range.object_uri)?, range.offset, range.length.into()).await
        })
    }

    fn list_files(&self, ListFiles { tenant, limit, after }: ListFiles) -> Outcome<'_, FilePage> {
        Box::pin(self.list(Object::new(&tenant), after, limit as usize))
    }

    fn delete_file(&self, DeleteFile { object_uri, tenant }: DeleteFile) -> Outcome<'_, bool> {
        Box::pin(async move {
            let Some(object) = Object::owned(&object_uri, &tenant)? else { return Ok(false) };
            self.delete(object).await
        })
    }

    fn begin_draft(&self, draft: BeginDraft) -> Outcome<'_, String> {
        Box::pin(async move {
            let (object, name) = (Object::new(&draft.tenant), base_name(&draft.name).into());
            self.begin(object, Record::draft(Some(name), Some(draft.content_type))).await?;
            Ok(object.to_string())
        })
    }

    fn write_draft(&self, WriteDraft { object_uri, offset, bytes }: WriteDraft) -> Outcome<'_, ()> {
        Box::pin(async move { self.write(Object::parse(&object_uri)?, offset, &bytes).await })
    }

    fn finish_drafts(&self, request: FinishDrafts) -> Outcome<'_, Vec<FileRef>> {
        Box::pin(async move {
            let mut refs = Vec::new();
            for uri in &request.object_uris {
                refs.push(self.finish(Object::parse(uri)?, None, jiff::Timestamp::now()).await?);
            }
            Ok(refs)
        })
    }

    fn sweep_drafts(&self, _: SweepDrafts) -> Outcome<'_, u64> {
        Box::pin(self.sweep())
    }
}
