//! The first pass: a document's structure, within limits on depth and on expanded size.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value as Json};

use super::flaw::{Flaw, MAX_DEPTH, too_deep};

/// What a document may come to once its aliases are expanded: its text, plus a charge per value.
const MAX_EXPANDED_BYTES: usize = 4 << 20;
const BYTES_PER_VALUE: usize = 32;
/// Keys are repeated in the path of everything below them.
const MAX_KEY_BYTES: usize = 256;

pub enum Shape {
    Null,
    /// With its value, if it is a boolean or a number that JSON can hold.
    Scalar(Option<Json>),
    /// A list's items, or a mapping's values.
    Nested(Vec<Shape>),
}

impl Shape {
    pub fn children(&self) -> &[Shape] {
        match self {
            Self::Nested(children) => children,
            Self::Null | Self::Scalar(_) => &[],
        }
    }
}

pub fn of(text: &str) -> Result<Shape, Flaw> {
    let longest_number = text.split(|c: char| !c.is_ascii_digit()).map(str::len).max().unwrap_or(0);
    let mut budget = Budget { left: MAX_EXPANDED_BYTES, longest_number, refusal: None };
    let shape = Survey { budget: &mut budget, depth: 0, is_key: false }
        .deserialize(serde_yaml::Deserializer::from_str(text));
    shape.map_err(|error| {
        let flaw = Flaw::from(error);
        Flaw { message: budget.refusal.unwrap_or(flaw.message), ..flaw }
    })
}

struct Budget {
    left: usize,
    /// A visitor is not told how long a number was, so each is charged as the longest there is.
    longest_number: usize,
    /// Our own reason for stopping, without what serde_yaml wraps around it.
    refusal: Option<String>,
}

struct Survey<'a> {
    budget: &'a mut Budget,
    depth: usize,
    is_key: bool,
}

impl Survey<'_> {
    fn refuse<T, E: de::Error>(&mut self, reason: impl Into<String>) -> Result<T, E> {
        Err(E::custom(self.budget.refusal.insert(reason.into())))
    }

    fn charge<E: de::Error>(&mut self, bytes: usize) -> Result<(), E> {
        if self.is_key && bytes > MAX_KEY_BYTES {
            return self.refuse(format!("a key is longer than {MAX_KEY_BYTES} bytes"));
        }
        let Some(left) = self.budget.left.checked_sub(BYTES_PER_VALUE + bytes) else {
            return self
                .refuse("too large: with aliases expanded, its values pass the limit of 4 MiB");
        };
        self.budget.left = left;
        Ok(())
    }

    fn scalar<E: de::Error>(mut self, bytes: usize, value: Option<Json>) -> Result<Shape, E> {
        self.charge(bytes).map(|()| Shape::Scalar(value))
    }

    fn number<E: de::Error>(self, number: Option<Number>) -> Result<Shape, E> {
        let bytes = self.budget.longest_number;
        self.scalar(bytes, number.map(Json::Number))
    }

    fn enter<E: de::Error>(&mut self) -> Result<(), E> {
        if self.is_key {
            self.refuse("a key must be text; quote a value that starts with `{` or `[`")
        } else if self.depth == MAX_DEPTH {
            self.refuse(too_deep())
        } else {
            self.charge(0)
        }
    }

    fn child(&mut self) -> Survey<'_> {
        Survey { budget: self.budget, depth: self.depth + 1, is_key: false }
    }
}

impl<'de> DeserializeSeed<'de> for Survey<'_> {
    type Value = Shape;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Shape, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Survey<'_> {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_none<E: de::Error>(self) -> Result<Shape, E> {
        self.visit_unit()
    }

    fn visit_unit<E: de::Error>(mut self) -> Result<Shape, E> {
        self.charge(0).map(|()| Shape::Null)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Shape, E> {
        self.scalar(0, Some(flag.into()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Shape, E> {
        self.number(Some(number.into()))
    }

    fn visit_i128<E: de::Error>(self, number: i128) -> Result<Shape, E> {
        self.number(Number::from_i128(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Shape, E> {
        self.number(Some(number.into()))
    }

    fn visit_u128<E: de::Error>(self, number: u128) -> Result<Shape, E> {
        self.number(Number::from_u128(number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Shape, E> {
        self.number(Number::from_f64(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Shape, E> {
        self.scalar(text.len(), None)
    }

    fn visit_enum<A: EnumAccess<'de>>(mut self, _: A) -> Result<Shape, A::Error> {
        self.refuse("YAML tags are not supported; quote a value that starts with `!`")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Shape, A::Error> {
        self.enter()?;
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self.child())? {
            items.push(item);
        }
        Ok(Shape::Nested(items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Shape, A::Error> {
        self.enter()?;
        let mut values = Vec::new();
        while map.next_key_seed(Survey { is_key: true, ..self.child() })?.is_some() {
            values.push(map.next_value_seed(self.child())?);
        }
        Ok(Shape::Nested(values))
    }
}
