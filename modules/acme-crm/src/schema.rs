//! The two record types: their ids, their fields, and how the catalog shows them.

use std::fmt;

use lf_kit::methods::{
    Cardinality, EdgeDelivery, EntryPoint, FieldDescriptor, FieldKind, Fields, Reference,
    TypeDescriptor,
};
use lf_kit::{Error, Result};

pub(crate) const ADAPTER_TYPE: &str = "acme_crm";

/// The edge from a company to its comments, which is awaited through `resolveAwait`.
pub(crate) const COMMENTS: &str = "Comments";

/// The listenable edge to the same comments, whose arrivals are pushed.
pub(crate) const THREAD: &str = "Thread";

/// The listenable edge to what is said of a company elsewhere, whose arrivals come by webhook.
pub(crate) const MENTIONS: &str = "Mentions";

/// The time between polls of the root edge to all comments.
const POLL_SECONDS: u32 = 5;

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

    /// The tag of the event for a new record of this type.
    pub fn event_tag(self) -> String {
        format!("{}.created", self.slug())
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
    /// New companies are pushed to the host, and new comments are polled for.
    pub fn entry_point(self) -> EntryPoint {
        let is_polled = self == Self::Comment;
        EntryPoint {
            type_id: self.name().into(),
            display_name: self.name().into(),
            writable: self == Self::Company,
            readable: self == Self::Company,
            fires: true,
            fires_on: vec![self.event_tag()],
            listenable: true,
            delivery: is_polled.then_some(EdgeDelivery::Polled),
            poll_every_seconds: is_polled.then(|| POLL_SECONDS.into()),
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
        TypeDescriptor {
            type_id: self.name().into(),
            display_name: self.name().into(),
            fields: self.fields().iter().map(field).collect(),
            references: if self == Self::Company { company_edges() } else { Vec::new() },
            deletable: true,
            description: None,
        }
    }
}

fn company_edges() -> Vec<Reference> {
    let edge = |name: &str, description: &str| Reference {
        field_id: name.into(),
        name: name.into(),
        target_type_id: Type::Comment.name().into(),
        cardinality: Cardinality::Many,
        description: Some(description.into()),
        ..Default::default()
    };
    vec![
        Reference {
            writable: true,
            awaitable: true,
            watchable: true,
            resolves_empty: true,
            ..edge(COMMENTS, "Its comments, in the order they were made.")
        },
        Reference {
            listenable: true,
            extra: Fields::from_iter([("sequenced".into(), "chronological".into())]),
            ..edge(THREAD, "The same comments, reported as arrivals.")
        },
        Reference {
            listenable: true,
            readable: false,
            delivery: Some(EdgeDelivery::Connection),
            ..edge(MENTIONS, "What is said of it elsewhere. The CRM stores none.")
        },
    ]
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
