//! The fields of an entry's form, and the checks of the values given for them.

use lf_api::connections::{FormField, FormValues};
use lf_base::{Secret, suggest};
use lf_call::credentials::Fields;
use lf_config::{Connector, FieldSource};

use super::error::EntryError;
use crate::connectors::{OVERLAY, SCOPES};

/// A connector's connection fields. A field is optional if a sign-in or a default gives its value.
pub fn connection_fields(connector: Option<&Connector>) -> impl Iterator<Item = FormField> {
    connector.into_iter().flat_map(|connector| &connector.connection).map(|(name, spec)| {
        FormField {
            name: name.clone(),
            label: spec.prompt.clone().or(spec.field.description.clone()),
            secret: spec.field.sensitive,
            optional: !spec.field.required
                || spec.field.default.is_some()
                || spec.source == FieldSource::Auth,
            source: None,
        }
    })
}

/// Fields that a connector's connection may hold, though the form does not ask for them.
pub fn connection_extras(connector: Option<&Connector>) -> &'static [&'static str] {
    if connector.is_some() { &[SCOPES, OVERLAY] } else { &[] }
}

/// Applies `answers` to `fields`. An empty value removes its field.
pub fn merged(mut fields: Fields, answers: &FormValues) -> Fields {
    for (name, value) in answers {
        match value.as_str() {
            "" => fields.remove(name),
            value => fields.insert(name.clone(), Secret::new(value.into())),
        };
    }
    fields
}

/// Refuses a value for a field that is neither asked for nor among `others`.
pub fn check_declared(
    owner: &str,
    answers: &FormValues,
    questions: &[FormField],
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
pub fn check_complete(owner: &str, questions: &[FormField]) -> Result<(), EntryError> {
    let missing =
        questions.iter().filter(|question| !question.optional && question.source.is_none());
    let missing: Vec<_> = missing.map(|question| question.name.as_str()).collect();
    let Some(first) = missing.first() else { return Ok(()) };
    Err(EntryError::Invalid(format!(
        "{owner} needs a value for `{}`; give it as in `--set {first}=…`",
        missing.join("`, `")
    )))
}
