//! What an entry is asked for, and whether the answers will do.

use lf_api::connections::{FormField, FormValues};
use lf_base::{Secret, suggest};
use lf_call::credentials::Fields;
use lf_config::{Connector, FieldSource};
use lf_features::connectors::{OVERLAY, SCOPES};

use super::EntryError;

/// A connector's connection fields. Those that a sign-in gives, or that have a default, may be left out.
pub(super) fn connection_fields(connector: Option<&Connector>) -> impl Iterator<Item = FormField> {
    connector.into_iter().flat_map(|it| &it.connection).map(|(name, it)| FormField {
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

pub(super) fn merged(mut fields: Fields, answers: &FormValues) -> Fields {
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
pub(super) fn check_complete(owner: &str, questions: &[FormField]) -> Result<(), EntryError> {
    let missing = questions.iter().filter(|it| !it.optional && it.source.is_none());
    let missing: Vec<_> = missing.map(|question| question.name.as_str()).collect();
    let Some(first) = missing.first() else { return Ok(()) };
    Err(EntryError::Invalid(format!(
        "{owner} needs a value for `{}`; give it as in `--set {first}=…`",
        missing.join("`, `")
    )))
}
