//! Walks JSON text against a [`Shape`].
//!
//! Arrays and objects are streamed, and scalars are judged by their text. Only a union reads its value
//! again, once it knows which shape applies. Recursion follows the shape, never the data, so it is shallow.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, de::Error as _};
use serde_json::value::RawValue;

use super::{Key, Shape, one_of};
use crate::error::excerpt;

/// The first thing found wrong. Its path grows from the leaf up as the walk unwinds, so that a value
/// that passes costs no path at all.
#[derive(Default)]
pub(super) struct Fault {
    pub path: String,
    pub problem: String,
}

impl Fault {
    fn raise<E: de::Error>(&mut self, problem: String) -> E {
        self.problem = problem;
        E::custom("")
    }

    fn under<E>(&mut self, step: fmt::Arguments<'_>, error: E) -> E {
        self.path.insert_str(0, &step.to_string());
        error
    }

    fn mismatch(expected: impl fmt::Display, got: &RawValue) -> Self {
        let got = match got.get().as_bytes().first() {
            Some(b'{') => "an object",
            Some(b'[') => "an array",
            Some(b'"') => "a string",
            Some(b't' | b'f') => "a boolean",
            Some(b'n') => "null",
            _ => "a number",
        };
        Self { path: String::new(), problem: format!("expected {expected}, got {got}") }
    }
}

pub(super) fn check(shape: &Shape, value: &RawValue) -> Result<(), Fault> {
    let text = value.get();
    let is_number = || text.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    let within = |fits: bool| {
        if fits {
            Ok(())
        } else {
            Err(Fault { path: String::new(), problem: format!("expected {shape}") })
        }
    };
    match *shape {
        Shape::Any => Ok(()),
        Shape::Bool if matches!(text, "true" | "false") => Ok(()),
        Shape::Text if text.starts_with('"') => Ok(()),
        Shape::Word(words) if text.starts_with('"') => {
            within(words.iter().any(|word| spells(value, word)))
        }
        Shape::Amount if is_number() => {
            within(text.parse().is_ok_and(|n: f64| n.is_finite() && n >= 0.0))
        }
        Shape::Whole(least, most) if is_number() => {
            within(text.parse().is_ok_and(|n| (least..=most).contains(&n)))
        }
        Shape::Null | Shape::Nullable(_) if text == "null" => Ok(()),
        Shape::Nullable(shape) => check(shape, value),
        Shape::ListOr(list, _) if text.starts_with('[') => check(list, value),
        Shape::ListOr(_, other) => check(other, value),
        Shape::FlagOr(flag, _) if find(flag, value).is_some_and(|set| set.get() == "true") => {
            Ok(())
        }
        Shape::FlagOr(_, other) => check(other, value),
        Shape::Tagged(tag, variants) if text.starts_with('{') => {
            check(variant(tag, variants, value)?, value)
        }
        Shape::List(_) | Shape::Map(_) | Shape::Object(_) => {
            let mut fault = Fault::default();
            Walk { shape, fault: &mut fault }.deserialize(value).map_err(|_| fault)
        }
        _ => Err(Fault::mismatch(shape, value)),
    }
}

fn variant<'s>(
    tag: &str,
    variants: &'s [(&str, Shape)],
    object: &RawValue,
) -> Result<&'s Shape, Fault> {
    let given = find(tag, object);
    let picked = given.and_then(|given| variants.iter().find(|(word, _)| spells(given, word)));
    picked.map(|(_, shape)| shape).ok_or_else(|| {
        let missing = if given.is_none() { "missing; " } else { "" };
        let words = one_of(variants.iter().map(|&(word, _)| word));
        Fault { path: format!(".{tag}"), problem: format!("{missing}expected {words}") }
    })
}

fn spells(value: &RawValue, word: &str) -> bool {
    value.get().starts_with('"') && Name::deserialize(value).is_ok_and(|name| name.is(word))
}

/// The value of the key `name`, if `object` is an object that has it. Of two, the last counts, as in JavaScript.
pub(crate) fn find<'a>(name: &str, object: &'a RawValue) -> Option<&'a RawValue> {
    struct Find<'n>(&'n str);

    impl<'de> Visitor<'de> for Find<'_> {
        type Value = Option<&'de RawValue>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut found = None;
            while let Some((name, value)) = map.next_entry::<Name, _>()? {
                found = if name.is(self.0) { Some(value) } else { found };
            }
            Ok(found)
        }
    }

    object.deserialize_map(Find(name)).ok()?
}

/// A key or word, as bytes: JavaScript can send half a surrogate pair, which no `str` holds.
pub(crate) struct Name<'a>(pub Cow<'a, [u8]>);

impl Name<'_> {
    fn is(&self, name: &str) -> bool {
        *self.0 == *name.as_bytes()
    }
}

impl<'de> Deserialize<'de> for Name<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;

        impl<'de> Visitor<'de> for Bytes {
            type Value = Name<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Name<'de>, E> {
                Ok(Name(bytes.into()))
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Name<'de>, E> {
                Ok(Name(bytes.to_vec().into()))
            }
        }

        deserializer.deserialize_bytes(Bytes)
    }
}

/// Checks the next value in a stream.
struct Walk<'a> {
    shape: &'a Shape,
    fault: &'a mut Fault,
}

impl Walk<'_> {
    fn with<'b>(&'b mut self, shape: &'b Shape) -> Walk<'b> {
        Walk { shape, fault: self.fault }
    }

    fn refuse<E: de::Error>(self, got: &str) -> Result<(), E> {
        Err(self.fault.raise(format!("expected {}, got {got}", self.shape)))
    }

    fn entries<'de, A: MapAccess<'de>>(
        mut self,
        values: &Shape,
        mut map: A,
    ) -> Result<(), A::Error> {
        while let Some(Name(name)) = map.next_key()? {
            map.next_value_seed(self.with(values)).map_err(|error| {
                self.fault
                    .under(format_args!(".{}", excerpt(&String::from_utf8_lossy(&name))), error)
            })?;
        }
        Ok(())
    }

    fn keys<'de, A: MapAccess<'de>>(
        mut self,
        keys: &'static [Key],
        mut map: A,
    ) -> Result<(), A::Error> {
        let mut seen = 0u64;
        while let Some(name) = map.next_key::<Name>()? {
            let Some((index, key)) = keys.iter().enumerate().find(|(_, key)| name.is(key.name))
            else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            seen |= 1 << index;
            let shape = if key.required { key.shape } else { Shape::Nullable(&key.shape) };
            map.next_value_seed(self.with(&shape))
                .map_err(|error| self.fault.under(format_args!(".{}", key.name), error))?;
        }
        match keys.iter().enumerate().find(|(index, key)| key.required && seen & 1 << index == 0) {
            Some((_, key)) => {
                let missing = key.shape.missing(key.name);
                *self.fault =
                    Fault { path: format!(".{}", missing.path), problem: missing.problem };
                Err(A::Error::custom(""))
            }
            None => Ok(()),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(mut self, deserializer: D) -> Result<(), D::Error> {
        let shape = self.shape;
        match shape {
            Shape::Any => IgnoredAny::deserialize(deserializer).map(drop),
            Shape::Nullable(_) => deserializer.deserialize_option(self),
            Shape::List(_) | Shape::Map(_) | Shape::Object(_) => {
                deserializer.deserialize_any(self.with(shape)).inspect_err(|_| {
                    // The parser itself gave up on a scalar, such as 1e999, in a container's place.
                    if self.fault.problem.is_empty() {
                        self.fault.problem = format!("expected {shape}");
                    }
                })
            }
            _ => check(shape, <&RawValue>::deserialize(deserializer)?).map_err(|fault| {
                *self.fault = fault;
                D::Error::custom("")
            }),
        }
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.shape, f)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        match *self.shape {
            Shape::Map(values) => self.entries(values, map),
            Shape::Object(keys) => self.keys(keys, map),
            _ => self.refuse("an object"),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut seq: A) -> Result<(), A::Error> {
        let Shape::List(items) = *self.shape else { return self.refuse("an array") };
        for index in 0usize.. {
            match seq.next_element_seed(self.with(items)) {
                Ok(Some(())) => {}
                Ok(None) => break,
                Err(error) => return Err(self.fault.under(format_args!("[{index}]"), error)),
            }
        }
        Ok(())
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(mut self, deserializer: D) -> Result<(), D::Error> {
        let Shape::Nullable(shape) = *self.shape else { return self.refuse("an optional value") };
        self.with(shape).deserialize(deserializer)
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.refuse("null")
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<(), E> {
        self.refuse("a boolean")
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<(), E> {
        self.refuse("a number")
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<(), E> {
        self.refuse("a number")
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<(), E> {
        self.refuse("a number")
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        self.refuse("a string")
    }
}
