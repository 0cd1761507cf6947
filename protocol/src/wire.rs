//! The serde conventions that every JSON object on the wire shares, stated once.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Declares structs with public fields and camel-case keys. Each field starts with one of three
/// words, and may end with `= value` to set what the struct's `Default` gives it. A field that
/// may hold a secret ends with `=> Masked`, which `Debug` prints in its place.
///
/// | Word | Absent or `null` | Written |
/// |---|---|---|
/// | `required` | is an error | always |
/// | `defaulted` | reads as the default | always, since other readers may insist on it |
/// | `optional` | reads as the default | unless it is the default |
macro_rules! objects {
    ($($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* })+) => {
        $(objects!(@fields [$(#[$meta])* $name] [] $($fields)*);)+
    };
    // The next three rules turn the first field's word into attributes, and move it to `$done`.
    (@fields $head:tt $done:tt $(#[$meta:meta])* optional $($rest:tt)+) => {
        objects!(@fields $head $done $(#[$meta])*
            #[serde(skip_serializing_if = "crate::wire::is_default")] defaulted $($rest)+);
    };
    (@fields $head:tt $done:tt $(#[$meta:meta])* defaulted $($rest:tt)+) => {
        objects!(@fields $head $done $(#[$meta])*
            #[serde(default, deserialize_with = "crate::wire::null_as_default")]
            required $($rest)+);
    };
    (@fields $head:tt [$($done:tt)*]
        $(#[$meta:meta])* required $field:ident: $type:ty $(= $value:expr)? $(=> $mask:ident)?,
        $($rest:tt)*
    ) => {
        objects!(@fields $head
            [$($done)* $(#[$meta])* $field: $type $(= $value)? $(=> $mask)?,] $($rest)*);
    };
    (@fields [$(#[$meta:meta])* $name:ident]
        [$($(#[$field_meta:meta])* $field:ident: $type:ty $(= $value:expr)? $(=> $mask:ident)?,)*]
    ) => {
        #[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", expecting = "an object")]
        $(#[$meta])*
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: objects!(@or_default $($value)?),)* }
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))
                    $(.field(
                        stringify!($field).trim_start_matches("r#"),
                        &objects!(@shown self.$field $(, $mask)?),
                    ))*
                    .finish()
            }
        }
    };
    (@shown $value:expr) => { $value };
    (@shown $value:expr, $mask:ident) => { crate::wire::$mask };
    (@or_default) => { Default::default() };
    (@or_default $value:expr) => { $value };
}

pub(crate) use objects;

/// What `Debug` prints in place of a secret.
pub(crate) struct Masked;

impl std::fmt::Debug for Masked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[secret]")
    }
}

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
