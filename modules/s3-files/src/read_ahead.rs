//! A host reads a document in order, in small parts. Each request to the bucket is slow and may be
//! billed, so one request fetches many parts. Documents never change, so nothing here goes stale.

use std::collections::VecDeque;

use bytes::Bytes;
use lf_documents::{Object, unknown};
use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::FileRange;
use parking_lot::Mutex;

use crate::bucket::Bucket;

const BLOCK_BYTES: u64 = 4 << 20;
/// Beyond this the oldest block is dropped.
const MAX_BLOCKS: usize = 16;

#[derive(Default)]
pub(crate) struct ReadAhead(Mutex<VecDeque<Block>>);

/// What one reader has yet to ask for.
struct Block {
    object: Object,
    offset: u64,
    bytes: Bytes,
    /// The length of the whole document.
    size: u64,
}

impl ReadAhead {
    pub async fn read(
        &self,
        bucket: &Bucket,
        object: Object,
        offset: u64,
        length: u32,
    ) -> Result<FileRange, CallError> {
        let (mut rest, size) = match self.take(object, offset) {
            Some(block) => (block.bytes, block.size),
            None => {
                let size = bucket.size(object).await?.ok_or_else(unknown)?;
                let end = offset.saturating_add(BLOCK_BYTES).min(size);
                (bucket.read(object, offset..end).await?, size)
            }
        };
        let bytes = rest.split_to(rest.len().min(length as usize));
        if !rest.is_empty() {
            let (offset, mut blocks) = (offset + bytes.len() as u64, self.0.lock());
            blocks.truncate(MAX_BLOCKS - 1);
            blocks.push_front(Block { object, offset, bytes: rest, size });
        }
        Ok(FileRange { bytes, size })
    }

    pub fn forget(&self, object: Object) {
        self.0.lock().retain(|block| block.object != object);
    }

    fn take(&self, object: Object, offset: u64) -> Option<Block> {
        let mut blocks = self.0.lock();
        let at =
            blocks.iter().position(|block| block.object == object && block.offset == offset)?;
        blocks.remove(at)
    }
}
