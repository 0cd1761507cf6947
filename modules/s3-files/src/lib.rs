//! `@lf/s3-files`: the `files` slot. Each document is one object in an S3 bucket.

mod bucket;
mod drafts;
mod read_ahead;
mod settings;
mod transport;

use std::sync::Arc;

use lf_documents::{OPTIONAL_METHODS, Object, unknown};
use lf_kit::Module;
use lf_kit::methods::FileRef;
use lf_kit::protocol::slots::{
    BeginDraft, DeleteFile, FilePage, FileRange, Files, FinishDrafts, ListFiles, OpenFile,
    OpenedFile, Outcome, OwnsFile, PutFile, ReadRange, Settings, SweepDrafts, WriteDraft,
};
use parking_lot::Mutex;

use self::bucket::{Bucket, Label};
use self::drafts::Drafts;
use self::read_ahead::ReadAhead;

/// The module. Its bucket comes from each request's settings.
pub fn module() -> Module {
    let current = Mutex::new(None::<(Settings, Arc<dyn Files>)>);
    let module = lf_documents::module("s3-files", move |ctx| {
        let mut current = current.lock();
        if let Some((_, files)) = current.as_ref().filter(|(known, _)| known == ctx.settings()) {
            return Ok(Arc::clone(files));
        }
        let bucket = settings::bucket(ctx.settings())?;
        let files: Arc<dyn Files> =
            Arc::new(S3Files { bucket, drafts: Drafts::default(), ahead: ReadAhead::default() });
        *current = Some((ctx.settings().clone(), Arc::clone(&files)));
        Ok(files)
    });
    module
        .about("S3 files", "Keeps documents in an S3 bucket.")
        .declare(|manifest| manifest.settings = settings::declared())
}

struct S3Files {
    bucket: Bucket,
    drafts: Drafts,
    ahead: ReadAhead,
}

impl Files for S3Files {
    fn put(&self, PutFile { tenant, name, content_type, bytes }: PutFile) -> Outcome<'_, FileRef> {
        Box::pin(async move {
            let (object, label) = (Object::new(&tenant), Label::new(&name, content_type));
            self.bucket.put(object, &label, bytes.clone()).await?;
            Ok(label.to_ref(object, bytes.len() as u64))
        })
    }

    fn owns(&self, OwnsFile { object_uri, tenant }: OwnsFile) -> Outcome<'_, bool> {
        Box::pin(async move {
            let Some(object) = Object::owned(&object_uri, &tenant)? else { return Ok(false) };
            Ok(self.bucket.size(object).await?.is_some())
        })
    }

    fn open(&self, OpenFile { object_uri }: OpenFile) -> Outcome<'_, OpenedFile> {
        Box::pin(async move {
            let object = Object::parse(&object_uri)?;
            let size = self.bucket.size(object).await?.ok_or_else(unknown)?;
            Ok(OpenedFile { bytes: self.bucket.read(object, 0..size).await? })
        })
    }

    fn optional_methods(&self) -> &[&str] {
        OPTIONAL_METHODS
    }

    fn read_range(&self, range: ReadRange) -> Outcome<'_, FileRange> {
        Box::pin(async move {
            let object = Object::parse(&range.object_uri)?;
            self.ahead.read(&self.bucket, object, range.offset, range.length).await
        })
    }

    fn list_files(&self, ListFiles { tenant, limit, after }: ListFiles) -> Outcome<'_, FilePage> {
        Box::pin(self.bucket.list(Object::new(&tenant), after, limit as usize))
    }

    fn delete_file(&self, DeleteFile { object_uri, tenant }: DeleteFile) -> Outcome<'_, bool> {
        Box::pin(async move {
            let Some(object) = Object::owned(&object_uri, &tenant)? else { return Ok(false) };
            // The draft goes first, so that a document is deleted even while it is being finished.
            let had_draft = self.drafts.delete(&self.bucket, object).await?;
            self.ahead.forget(object);
            Ok(self.bucket.delete(object).await? || had_draft)
        })
    }

    fn begin_draft(&self, draft: BeginDraft) -> Outcome<'_, String> {
        Box::pin(async move {
            let object = Object::new(&draft.tenant);
            self.drafts.begin(object, Label::new(&draft.name, draft.content_type));
            Ok(object.to_string())
        })
    }

    fn write_draft(&self, WriteDraft { object_uri, offset, bytes }: WriteDraft) -> Outcome<'_, ()> {
        Box::pin(async move {
            self.drafts.write(&self.bucket, Object::parse(&object_uri)?, offset, &bytes).await
        })
    }

    fn finish_drafts(&self, request: FinishDrafts) -> Outcome<'_, Vec<FileRef>> {
        Box::pin(async move {
            let mut refs = Vec::new();
            for uri in &request.object_uris {
                refs.push(self.drafts.finish(&self.bucket, Object::parse(uri)?).await?);
            }
            Ok(refs)
        })
    }

    fn sweep_drafts(&self, _: SweepDrafts) -> Outcome<'_, u64> {
        Box::pin(async move { Ok(self.drafts.sweep() + self.bucket.sweep_uploads().await?) })
    }
}
