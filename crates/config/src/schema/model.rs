//! Declared types, fields and schemas.

use std::fmt;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::{Number, Value};

/// The JSON that replaces a sensitive value.
pub const REDACTED: &str = "\"[secret]\"";
/// How deeply declared types may nest in a value. Only a recursive schema gets near this.
pub(super) const MAX_DEPTH: usize = 64;

pub type Fields = IndexMap<String, Field>;
pub type Schemas = IndexMap<String, Schema>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Type {
    String,
    Int,
    Number,
    Bool,
    Timestamp,
    Duration,
    #[default]
    Json,
    List(Box<Type>),
    Map(Box<Type>),
    /// One of the manifest's schemas, whether by `$ref` or in a type expression.
    Named(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Field {
    pub of: Type,
    pub required: bool,
    pub default: Option<Value>,
    pub description: Option<String>,
    /// `enum`
    pub one_of: Option<Vec<Value>>,
    pub pattern: Option<Pattern>,
    /// `min` and `max` bound a number's value, and the length of a string, list or map.
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub sensitive: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Schema {
    Object(Object),
    /// `defined_by: connection`: any map, until an overlay says more.
    Extension,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    pub fields: Fields,
    /// `additionalProperties`
    pub is_open: bool,
}

/// The output of an action or a trigger.
#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    /// An open object.
    Fields(Fields),
    Ref(String),
}

/// The schemas that the names in a type refer to.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub schemas: &'a Schemas,
    /// The fields that a connection's overlay gives to extension points.
    pub refinements: Option<&'a IndexMap<String, Fields>>,
}

/// The fields of an object, and whether it may have other keys.
#[derive(Clone, Copy)]
pub(super) enum Members<'a> {
    Open(&'a Fields),
    Closed(&'a Fields),
    /// Closed in an input, and open in an output.
    Refined(&'a Fields),
    Any,
}

/// A regular expression, which runs in linear time.
#[derive(Clone, Debug)]
pub struct Pattern(regex_lite::Regex);

impl<'a> Scope<'a> {
    /// The declared fields of an output.
    pub fn fields_of(self, output: &'a Output) -> Option<&'a Fields> {
        self.members_of(output).fields()
    }

    pub(super) fn members_of(self, output: &'a Output) -> Members<'a> {
        match output {
            Output::Fields(fields) => Members::Open(fields),
            Output::Ref(name) => self.members(name),
        }
    }

    pub(super) fn members(self, name: &str) -> Members<'a> {
        let refined = || self.refinements?.get(name);
        match self.schemas.get(name) {
            Some(Schema::Object(Object { fields, is_open: true })) => Members::Open(fields),
            Some(Schema::Object(Object { fields, is_open: false })) => Members::Closed(fields),
            _ => refined().map_or(Members::Any, Members::Refined),
        }
    }
}

impl<'a> Members<'a> {
    pub(super) fn fields(self) -> Option<&'a Fields> {
        match self {
            Self::Open(fields) | Self::Closed(fields) | Self::Refined(fields) => Some(fields),
            Self::Any => None,
        }
    }
}

impl Type {
    /// The types that have no parts, by the names that a manifest gives them.
    pub(crate) const SCALARS: [(&str, Self); 7] = [
        ("string", Self::String),
        ("int", Self::Int),
        ("number", Self::Number),
        ("bool", Self::Bool),
        ("timestamp", Self::Timestamp),
        ("duration", Self::Duration),
        ("json", Self::Json),
    ];

    /// Whether values of this type are JSON strings.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::String | Self::Timestamp | Self::Duration)
    }
}

/// Writes the type as a manifest does.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(item) => write!(f, "list[{item}]"),
            Self::Map(value) => write!(f, "map[string, {value}]"),
            Self::Named(name) => f.write_str(name),
            scalar => f.write_str(
                Self::SCALARS.iter().find(|(_, of)| of == scalar).map_or("", |(name, _)| name),
            ),
        }
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, regex_lite::Error> {
        regex_lite::Regex::new(source).map(Self)
    }

    pub fn source(&self) -> &str {
        self.0.as_str()
    }

    /// Whether the pattern matches anywhere in `text`, as in JSON Schema.
    pub fn is_found_in(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn matches_all_of(&self, text: &str) -> bool {
        Self::new(&format!("^(?:{})$", self.source())).is_ok_and(|whole| whole.is_found_in(text))
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}
