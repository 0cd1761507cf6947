//! The shape of every method's params and result.
//!
//! A key is required only where the other side cannot do without it. Context that a caller may
//! have none of, such as `mutationContext`, is optional.

mod adapter;
mod slots;

use serde::Serialize;
use serde_json::value::RawValue;

pub use self::adapter::EVENT;
use crate::error::Malformed;
use crate::shape::Key;
use crate::shape::Shape::{self, Object, Whole};

const COUNT: Shape = Whole(0, u32::MAX);
const OBJECT: Shape = Object(&[]);

/// What one method takes and gives.
#[derive(Debug, Serialize)]
pub struct Signature {
    /// The method's name.
    pub name: &'static str,
    /// Whether it is one of the nine that may be called without being listed in the manifest.
    pub required: bool,
    /// The shape of its params.
    pub params: Shape,
    /// The shape of its result.
    pub result: Shape,
}

impl Signature {
    /// Checks a request's params.
    pub fn check_params(&self, params: &RawValue) -> Result<(), Malformed> {
        self.params
            .check("params", params)
            .map_err(|fault| Malformed { method: Some(self.name), ..fault })
    }

    /// Checks an answer's result.
    pub fn check_result(&self, result: &RawValue) -> Result<(), Malformed> {
        self.result
            .check("result", result)
            .map_err(|fault| Malformed { method: Some(self.name), ..fault })
    }
}

/// The signature of `method`, unless the protocol has no such method.
///
/// ```
/// let params = serde_json::from_str(r#"{"typeId": 7}"#)?;
/// let refusal = lf_protocol::signature("describe").unwrap().check_params(params).unwrap_err();
/// assert_eq!(refusal.to_string(), "describe: typeId: expected a string, got a number");
/// # Ok::<(), serde_json::Error>(())
/// ```
pub fn signature(method: &str) -> Option<&'static Signature> {
    signatures().find(|signature| signature.name == method)
}

/// Every signature, the required methods first.
pub fn signatures() -> impl Iterator<Item = &'static Signature> {
    adapter::SIGNATURES.iter().chain(slots::SIGNATURES)
}

const fn required(name: &'static str, params: &'static [Key], result: Shape) -> Signature {
    Signature { name, required: true, params: Object(params), result }
}

const fn listed(name: &'static str, params: &'static [Key], result: Shape) -> Signature {
    Signature { name, required: false, params: Object(params), result }
}
