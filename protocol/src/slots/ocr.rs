//! The `ocr` slot, which reads the text of scans and images.

use bytes::Bytes;

use super::{CostLine, encoded};
use crate::methods::methods;
use crate::wire::objects;

objects! {
    /// The params of `ocr.read`.
    pub struct ReadOcr {
        required {
            /// A PDF or an image.
            #[serde(with = "encoded")]
            bytes: Bytes,
            /// Its media type.
            content_type: String,
            /// What the reading is for, as its cost is to be shown.
            label: String,
        }
        optional {
            /// The file's name.
            name: Option<String>,
        }
    }

    /// The result of `ocr.read`.
    pub struct OcrText {
        required {
            /// The text of every page.
            text: String,
            /// How many pages were read.
            pages: u32,
        }
        defaulted {
            /// What the reading cost.
            cost: Vec<CostLine>,
        }
    }

    /// The params of `ocr.prices`.
    pub struct GetOcrPrices {}

    /// The result of `ocr.prices`.
    pub struct OcrPrices {
        required {
            /// The price of one page, in dollars.
            per_page: f64,
        }
    }
}

methods! {
    "ocr.read": ReadOcr => OcrText,
    "ocr.prices": GetOcrPrices => OcrPrices,
}
