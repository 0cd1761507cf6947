//! The `judge` slot, which picks among a record's candidate matches.

use super::CostLine;
use crate::methods::{Fields, Record, methods};
use crate::wire::objects;

objects! {
    /// The params of `judge.arbitrate`.
    pub struct Arbitrate {
        /// The fields that are about to be written.
        required asserted: Fields,
        /// The records that may be the same one.
        required candidates: Vec<Record>,
        /// Their type.
        required record_type: String,
        /// The fields that must agree, as `resolveEntity` was told.
        defaulted constraints: Fields,
        /// The version of the caller's language, for a judge whose rules depend on it.
        defaulted language_version: String,
    }

    /// The result of `judge.arbitrate`.
    pub struct Ruling {
        /// The candidate that is the same record. `None` means create.
        defaulted index: Option<usize>,
        /// Why the judge could not decide.
        optional judge_unavailable: Option<String>,
        /// What deciding cost.
        optional cost: Vec<CostLine>,
    }
}

methods! {
    "judge.arbitrate": Arbitrate => Ruling,
}
