//! The `judge` slot, which picks among a record's candidate matches.

use super::CostLine;
use crate::methods::{Fields, Record, methods};
use crate::wire::objects;

objects! {
    /// The params of `judge.arbitrate`.
    pub struct Arbitrate {
        required {
            /// The fields that are about to be written.
            asserted: Fields,
            /// The records that may be the same one.
            candidates: Vec<Record>,
            /// Their type.
            record_type: String,
        }
        defaulted {
            /// The fields that must agree, as `resolveEntity` was told.
            constraints: Fields,
            /// The version of the caller's language, for a judge whose rules depend on it.
            language_version: String,
        }
    }

    /// The result of `judge.arbitrate`.
    pub struct Ruling {
        defaulted {
            /// The candidate that is the same record. `None` means create.
            index: Option<usize>,
        }
        optional {
            /// Why the judge could not decide.
            judge_unavailable: Option<String>,
            /// What deciding cost.
            cost: Vec<CostLine>,
        }
    }
}

methods! {
    "judge.arbitrate": Arbitrate => Ruling,
}
