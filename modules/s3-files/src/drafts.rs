//! Collects a draft's bytes in memory, since S3 takes no part under 5 MiB but the last. A draft that
//! outgrows one part becomes a multipart upload.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use lf_documents::{DRAFT_TIMEOUT, Object};
use lf_kit::methods::FileRef;
use lf_kit::protocol::{CallError, code};
use parking_lot::Mutex;

use crate::bucket::{Bucket, Label, Upload};

/// Some servers want all parts but the last to be equal. An upload has at most 10,000.
const PART_BYTES: usize = 8 << 20;
const MARK_INTERVAL: Duration = Duration::from_secs(60);

type Result<T> = std::result::Result<T, CallError>;

#[derive(Default)]
pub(crate) struct Drafts(Mutex<HashMap<Object, Arc<tokio::sync::Mutex<Draft>>>>);

struct Draft {
    label: Label,
    size: u64,
    /// The bytes that the bucket does not have yet.
    buffer: BytesMut,
    upload: Option<Upload>,
    written_at: Instant,
    marked_at: Option<Instant>,
}

impl Drafts {
    pub fn begin(&self, object: Object, label: Label) {
        let (buffer, written_at) = (BytesMut::new(), Instant::now());
        let draft = Draft { label, size: 0, buffer, upload: None, written_at, marked_at: None };
        self.0.lock().insert(object, Arc::new(draft.into()));
    }

    pub async fn write(
        &self,
        bucket: &Bucket,
        object: Object,
        offset: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let draft = self.find(object)?;
        let draft = &mut *draft.lock().await;
        if offset != draft.size {
            let message = format!("offset: the draft has {} bytes, not {offset}", draft.size);
            return Err(CallError::new(code::BAD_REQUEST, message));
        }
        // If an upload fails, the bytes stay in the buffer, so the draft never has a gap.
        draft.buffer.extend_from_slice(bytes);
        (draft.size, draft.written_at) = (offset + bytes.len() as u64, Instant::now());
        if draft.upload.is_none() && draft.buffer.len() > PART_BYTES {
            draft.upload = Some(bucket.begin_upload(object, &draft.label).await?);
        }
        let Some(upload) = &mut draft.upload else { return Ok(()) };
        if draft.marked_at.is_none_or(|at| at.elapsed() > MARK_INTERVAL) {
            bucket.mark_upload(object, upload).await?;
            draft.marked_at = Some(Instant::now());
        }
        // Some bytes are always left over, so that the last part is never empty.
        while draft.buffer.len() > PART_BYTES {
            bucket.upload_part(object, upload, draft.buffer[..PART_BYTES].to_vec().into()).await?;
            draft.buffer.advance(PART_BYTES);
        }
        Ok(())
    }

    pub async fn finish(&self, bucket: &Bucket, object: Object) -> Result<FileRef> {
        let draft = self.find(object)?;
        let draft = &mut *draft.lock().await;
        let rest = draft.buffer.to_vec().into();
        if let Some(upload) = &mut draft.upload {
            bucket.upload_part(object, upload, rest).await?;
            draft.buffer.clear();
            bucket.complete_upload(object, upload).await?;
        } else {
            bucket.put(object, &draft.label, rest).await?;
        }
        draft.upload = None;
        self.0.lock().remove(&object);
        Ok(draft.label.to_ref(object, draft.size))
    }

    /// Waits for any write or finish of the draft. Returns whether there was a draft.
    pub async fn delete(&self, bucket: &Bucket, object: Object) -> Result<bool> {
        let Some(draft) = self.0.lock().remove(&object) else { return Ok(false) };
        let upload = draft.lock().await.upload.take();
        if let Some(upload) = upload {
            bucket.abort_upload(object, &upload).await?;
        }
        Ok(true)
    }

    /// Forgets the abandoned drafts, and returns how many are left. Their uploads have markers.
    pub fn sweep(&self) -> u64 {
        let mut drafts = self.0.lock();
        drafts.retain(|_, draft| {
            !draft.try_lock().is_ok_and(|draft| draft.written_at.elapsed() > DRAFT_TIMEOUT)
        });
        drafts.len() as u64
    }

    fn find(&self, object: Object) -> Result<Arc<tokio::sync::Mutex<Draft>>> {
        let message = "objectUri: this process has no such draft; @lf/s3-files may have \
                       restarted, and cannot have several replicas";
        let draft = self.0.lock().get(&object).cloned();
        draft.ok_or_else(|| CallError::new(code::BAD_REQUEST, message))
    }
}
