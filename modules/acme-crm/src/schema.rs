//! The two record types: their ids, their fields, and how the catalog shows them.

use std::fmt;

use lf_kit::methods::{
    Cardinality, EntryPoint, FieldDescriptor, FieldKind, Fields, Reference, TypeDescriptor,
};
use lf_kit::{Error, Result};

pub(crate) const ADAPTER_TYPE: &str = "acme_crm";

/// The edge from a company to its comments.
pub(crate) const COMMENTS: &str = "Comments";

pub(crate) const NAME: &str = "Name";
pub(crate) const TEXT: &str = "Text";

/// The field of a company that holds a file.
pub(crate) const DECK: &str = "Deck";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    Company,
    Comment,
}

/// Every field but [`DECK`] holds text.
struct Field {
    name: &'static str,
    required: bool,
    description: &'static str,
}

impl Type {
    pub const ALL: [Self; 2] = [Self::Company, Self::Comment];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// The type that a call's `recordType` names.
    pub fn require(name: &str) -> Result<Self> {
        let problem = || format!("no type {name:?}; use Company or Comment");
        Self::named(name).ok_or_else(|| Error::bad_request("recordType", problem()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Company => "Company",
            Self::Comment => "Comment",
        }
    }

    pub fn slug(self) -> String {
        self.name().to_lowercase()
    }

    fn fields(self) -> &'static [Field] {
        match self {
            Self::Company => &[
                Field { name: NAME, required: true, description: "What it is called." },
                Field { name: "Description", required: false, description: "What it does." },
                Field { name: DECK, required: false, description: "Its pitch, as a file." },
            ],
            Self::Comment => &[Field { name: TEXT, required: true, description: "What was said." }],
        }
    }

    /// Checks a whole record, as it would be stored. A deck is checked when it is fetched.
    pub fn check(self, fields: &Fields) -> Result<()> {
        let refuse = |name: &str, problem: &str| {
            Err(Error::bad_request(format!("fields.{}", name.escape_debug()), problem))
        };
        let known = || self.fields().iter().map(|field| field.name);
        if let Some(name) = fields.keys().find(|name| known().all(|known| known != *name)) {
            let known = known().collect::<Vec<_>>().join(", ");
            return refuse(name, &format!("no such field; {} has {known}", self.name()));
        }
        for field in self.fields() {
            match fields.get(field.name).filter(|value| !value.is_null()) {
                None if field.required => return refuse(field.name, "required"),
                Some(value) if !value.is_string() && field.name != DECK => {
                    return refuse(field.name, "expected a string");
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Only companies are listed and created at the root; a comment is reached through its company.
    pub fn entry_point(self) -> EntryPoint {
        EntryPoint {
            type_id: self.name().into(),
            display_name: self.name().into(),
            writable: self == Self::Company,
            readable: self == Self::Company,
            fires: true,
            ..Default::default()
        }
    }

    pub fn descriptor(self) -> TypeDescriptor {
        let field = |field: &Field| FieldDescriptor {
            field_id: field.name.into(),
            display_name: field.name.into(),
            kind: if field.name == DECK { FieldKind::File } else { FieldKind::String },
            writable: true,
            required: field.required,
            description: Some(field.description.into()),
            ..Default::default()
        };
        let comments = (self == Self::Company).then(|| Reference {
            field_id: COMMENTS.into(),
            name: COMMENTS.into(),
            target_type_id: Self::Comment.name().into(),
            cardinality: Cardinality::Many,
            writable: true,
            awaitable: true,
            watchable: true,
            resolves_empty: true,
            description: Some("Its comments, in the order they were made.".into()),
            ..Default::default()
        });
        TypeDescriptor {
            type_id: self.name().into(),
            display_name: self.name().into(),
            fields: self.fields().iter().map(field).collect(),
            references: comments.into_iter().collect(),
            deletable: true,
            description: None,
        }
    }
}

/// A record's id, such as `company-1`. Numbers start at 1 and are never used twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Id {
    pub kind: Type,
    pub number: u64,
}

impl Id {
    /// Accepts only the spelling that `Display` gives, so `company-01` is not an id.
    pub fn parse(kind: Type, text: &str) -> Option<Self> {
        let id = Self { kind, number: text.rsplit_once('-')?.1.parse().ok()? };
        (id.to_string() == text).then_some(id)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.kind.slug(), self.number)
    }
}
