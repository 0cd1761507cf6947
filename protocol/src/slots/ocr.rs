//! The `ocr` slot, which reads the text of scans and images.

use bytes::Bytes;

use super::{CostLine, encoded};
use crate::methods::methods;
use crate::wire::objects;

objects! {
    /// The params of `ocr.read`.
    pub struct ReadOcr {
        /// A PDF or an image.
        #[serde(with = "encoded")]
        required bytes: Bytes,
        /// Its media type.
        required content_type: String,
        /// What the reading is for, as its cost is to be shown.
        required label: String,
        /// The file's name.
        optional name: Option<String>,
    }

    /// The result of `ocr.read`.
    pub struct OcrText {
        /// The text of every page.
        required text: String,
        /// How many pages were read.
        required pages: u32,
        /// What the reading cost.
        defaulted cost: Vec<CostLine>,
    }

    /// The params of `ocr.prices`.
    pub struct GetOcrPrices {}

    /// The result of `ocr.prices`.
    pub struct OcrPrices {
        /// The price of one page, in dollars.
        required per_page: f64,
    }
}

methods! {
    "ocr.read": ReadOcr => OcrText,
    "ocr.prices": GetOcrPrices => OcrPrices,
}
