//! What an entry is asked for, and whether the answers will do.

use std::collections::BTreeMap;

use lf_protocol::Field;
use serde::{Deserialize, Serialize};

use super::EntryError;
use crate::config::{Connector, FieldSource, Secret};
use crate::connectors::{OVERLAY, SCOPES};
use crate::credentials::{Fields, Source};
use crate::suggest;

/// Values by field. An empty one removes its field.
pub type Answers = BTreeMap<String, String>;

/// A field to ask for.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Question {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub secret: bool,
    pub optional: bool,
    /// Where its present value is, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

impl Question {
    pub(super) fn secret(name: &str, label: &str) -> Self {
        let (name, label) = (name.into(), Some(label.into()));
        Self { name, label, secret: true, optional: false, source: None }
    }

    pub(super) fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

impl From<&Field> for Question {
    fn from(Field { name, label, secret, optional }: &Field) -> Self {
        let (name, label) = (name.clone(), label.clone());
        Self { name, label, secret: *secret, optional: *optional, source: None }
    }
}

/// A connector's connection fields. Those that a sign-in gives, or that have a default, may be left out.
pub(super) fn connection_fields(connector: Option<&Connector>) -> impl Iterator<Item = Question> {
    connector.into_iter().flat_map(|it| &it.connection).map(|(name, it)| Question {
        name: name.clone(),
        label: it.prompt.clone().or(it.field.description.clone()),
        secret: it.field.sensitive,
        optional: !it.field.required
            || it.field.default.is_some()
            || it.source == FieldSource::Auth,
        source: None,
    })
}

/// What a connector's connection may hold though nobody is asked for it.
pub(super) fn connection_extras(connector: Option<&Connector>) -> &'static [&'static str] {
    if connector.is_some() { &[SCOPES, OVERLAY] } else { &[] }
}

pub(super) fn merged(mut fields: Fields, answers: &Answers) -> Fields {
    for (name, value) in answers {
        match value.as_str() {
            "" => fields.remove(name),
            value => fields.insert(name.clone(), Secret::new(value.into())),
        };
    }
    fields
}

/// Refuses a value for a field that is neither asked for nor among `others`.
pub(super) fn check_declared(
    owner: &str,
    answers: &Answers,
    questions: &[Question],
    others: &[&str],
) -> Result<(), EntryError> {
    let asked = questions.iter().map(|question| question.name.as_str());
    let known: Vec<_> = asked.chain(others.iter().copied()).collect();
    match answers.iter().find(|(name, _)| !known.contains(&name.as_str())) {
        None => Ok(()),
        Some((name, _)) => {
            let name = &name[..name.floor_char_boundary(100)];
            let hint = suggest::hint(name, &known);
            Err(EntryError::Invalid(format!("{owner} has no field `{name}`; {hint}")))
        }
    }
}

/// Refuses to leave a required question without a value.
pub(super) fn check_complete(owner: &str, questions: &[Question]) -> Result<(), EntryError> {
    let missing = questions.iter().filter(|it| !it.optional && it.source.is_none());
    let missing: Vec<_> = missing.map(|question| question.name.as_str()).collect();
    let Some(first) = missing.first() else { return Ok(()) };
    Err(EntryError::Invalid(format!(
        "{owner} needs a value for `{}`; give it as in `--set {first}=…`",
        missing.join("`, `")
    )))
}
