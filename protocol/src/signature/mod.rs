//! The shape of every method's params and result.
//!
//! A key is required only where the other side cannot do without it. Context that a caller may
//! have none of, such as `mutationContext`, is optional.

mod adapter;
mod definition;
mod slots;

pub use self::adapter::{ARRIVAL, EVENT};
pub(crate) use self::definition::COST;
pub use self::definition::Signature;

/// The signature of `method`, unless the protocol has no such method.
///
/// ```
/// let params: &serde_json::value::RawValue = serde_json::from_str(r#"{"typeId": 7}"#)?;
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
