//! The serde conventions that every JSON object on the wire shares, stated once.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Declares structs with public fields and camel-case keys. Their fields come in up to three
/// groups:
///
/// | Group | Absent or `null` | Written |
/// |---|---|---|
/// | `required` | is an error | always |
/// | `defaulted` | reads as the default | always, since other readers may insist on it |
/// | `optional` | reads as the default | unless it is the default |
macro_rules! objects {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident {
            $(required { $($(#[$r_meta:meta])* $r:ident: $r_type:ty $(= $r_default:expr)?,)+ })?
            $(defaulted { $($(#[$d_meta:meta])* $d:ident: $d_type:ty,)+ })?
            $(optional { $($(#[$o_meta:meta])* $o:ident: $o_type:ty,)+ })?
        }
    )+) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", expecting = "an object")]
        $(#[$meta])*
        pub struct $name {
            $($($(#[$r_meta])* pub $r: $r_type,)+)?
            $($(
                $(#[$d_meta])*
                #[serde(default, deserialize_with = "crate::wire::null_as_default")]
                pub $d: $d_type,
            )+)?
            $($(
                $(#[$o_meta])*
                #[serde(default, deserialize_with = "crate::wire::null_as_default")]
                #[serde(skip_serializing_if = "crate::wire::is_default")]
                pub $o: $o_type,
            )+)?
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    $($($r: objects!(@or_default $($r_default)?),)+)?
                    $($($d: Default::default(),)+)?
                    $($($o: Default::default(),)+)?
                }
            }
        }
    )+};
    (@or_default) => { Default::default() };
    (@or_default $value:expr) => { $value };
}

pub(crate) use objects;

pub(crate) fn null_as_default<'de, T, D>(deserializer: D) -> Result<T, D::Error>
where
    T: Default + Deserialize<'de>,
    D: Deserializer<'de>,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// For a flag that holds unless it says `false`:
/// `#[serde(default = "yes", deserialize_with = "null_as_yes")]`.
pub(crate) fn yes() -> bool {
    true
}

pub(crate) fn null_as_yes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Option::deserialize(deserializer).map(|flag| flag.unwrap_or(true))
}

/// A JSON object that keeps its keys in order, such as a record's fields by display name.
pub type Fields = serde_json::Map<String, Value>;
