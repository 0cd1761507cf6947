//! A document's bytes, as numbered parts in base64. All but the last have the same size, so every
//! key follows from an offset, and no part is read just to find or delete another.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::future::try_join_all;
use lf_base::json;
use lf_documents::Object;
use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::KvClient;
use serde::Deserialize;

use crate::record::damaged;

/// The largest power of two whose base64 fits in a kv value.
const PART_BYTES: u64 = 128 << 10;
/// The most bytes that are written before the record counts them.
pub(crate) const MAX_WRITE: usize = 256 << 10;
const MAX_CONCURRENT_DELETES: usize = 4;

pub(crate) trait Kv: KvClient<Error = CallError> + Send {}

impl<K: KvClient<Error = CallError> + Send> Kv for K {}

fn key(object: Object, number: u64) -> String {
    format!("parts/{}/{number}", object.key())
}

/// The numbers of the parts that hold these bytes.
fn numbers(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / PART_BYTES..bytes.end.div_ceil(PART_BYTES)
}

/// Reads bytes that the record counts.
pub(crate) async fn read(
    kv: &impl Kv,
    object: Object,
    range: Range<u64>,
) -> Result<Bytes, CallError> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    let get = |number| async move { kv.get(&key(object, number)).await };
    let mut bytes = Vec::new();
    for part in try_join_all(numbers(&range).map(get)).await? {
        let text = part.as_deref().and_then(|part| <&str>::deserialize(part).ok());
        let is_aligned = (bytes.len() as u64).is_multiple_of(PART_BYTES);
        text.filter(|_| is_aligned)
            .and_then(|text| BASE64_STANDARD.decode_vec(text, &mut bytes).ok())
            .ok_or_else(|| damaged(object))?;
    }
    let start = (range.start % PART_BYTES) as usize;
    let end = start + (range.end - range.start) as usize;
    if bytes.len() < end {
        return Err(damaged(object));
    }
    Ok(Bytes::from(bytes).slice(start..end))
}

/// Adds up to [`MAX_WRITE`] bytes after the first `size`.
pub(crate) async fn append(
    kv: &impl Kv,
    object: Object,
    size: u64,
    bytes: &[u8],
) -> Result<(), CallError> {
    let short_part = read(kv, object, size - size % PART_BYTES..size).await?;
    let (bytes, mut writes) = ([&short_part[..], bytes].concat(), Vec::new());
    for (number, part) in (size / PART_BYTES..).zip(bytes.chunks(PART_BYTES as usize)) {
        let value = json::raw(&BASE64_STANDARD.encode(part));
        writes.push(async move { kv.set(&key(object, number), value).await });
    }
    try_join_all(writes).await.map(drop)
}

/// Deletes the parts that hold `range`, and those of a write after it that was never counted.
pub(crate) async fn delete(
    kv: &impl Kv,
    object: Object,
    range: Range<u64>,
) -> Result<(), CallError> {
    let all = numbers(&(range.start..range.end.saturating_add(MAX_WRITE as u64)));
    let delete = |number| async move { kv.delete(&key(object, number)).await };
    for first in all.clone().step_by(MAX_CONCURRENT_DELETES) {
        try_join_all((first..all.end).take(MAX_CONCURRENT_DELETES).map(delete)).await?;
    }
    Ok(())
}
