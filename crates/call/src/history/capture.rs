//! Keeps a call's params and result for the history, masked and cut to size.

use lf_api::history::Captured;
use lf_base::json;
use serde_json::value::RawValue;

/// How much of a value is kept.
const MAX_KEPT: usize = 16 << 10;
/// A value is masked whole before it is cut, since half a secret cannot be found. Of a value that
/// is too large for that, only the size is kept.
const MAX_MASKED: usize = 1 << 20;

/// A value that is still to be masked, which must wait until all of its call's secrets are known.
pub struct Unmasked {
    pub json: Option<Box<RawValue>>,
    bytes: usize,
}

impl Unmasked {
    /// `copy` gives the value as it may be kept. `bytes` is its size as it was sent.
    pub fn new(bytes: usize, copy: impl FnOnce() -> Box<RawValue>) -> Self {
        Self { json: (bytes <= MAX_MASKED).then(copy), bytes }
    }

    pub fn finish(self, mask: impl Fn(&RawValue) -> Option<Box<RawValue>>) -> Captured {
        let masked = self.json.map(|json| json::compact(&mask(&json).unwrap_or(json)));
        let cut = masked.as_ref().is_none_or(|text| text.len() > MAX_KEPT);
        let text = masked.unwrap_or_default();
        let text = text[..text.floor_char_boundary(MAX_KEPT)].to_owned();
        Captured { text, bytes: self.bytes as u64, cut }
    }
}

pub struct Capture<T> {
    pub params: T,
    pub result: Option<T>,
}
