//! What installs and connections share: their forms, the checks of an edit, and its error.

use std::sync::Arc;

use lf_api::connections::{FormField, FormValues};
use lf_base::{Secret, suggest};
use lf_call::credentials::Fields;
use lf_call::modules::{Module, ModuleError, Supervisor};
use lf_config::{Connector, FieldSource};
use lf_protocol::{CallError, Manifest};

use crate::connectors::{OVERLAY, SCOPES};

pub type Result<T> = std::result::Result<T, EntryError>;

/// Why an install or a connection was left as it was.
#[derive(Debug, thiserror::Error)]
pub enum EntryError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The module or the provider refused the values.
    #[error("{0}")]
    Rejected(String),
    #[error("this redirect is not from this sign-in: its `state` differs")]
    WrongState,
    #[error("lf is shutting down")]
    ShuttingDown,
    #[error("{}", .0.message)]
    Store(#[from] CallError),
    #[error(transparent)]
    Module(#[from] ModuleError),
}

pub fn invalid(why: impl ToString) -> EntryError {
    EntryError::Invalid(why.to_string())
}

pub fn find_module(supervisor: &Supervisor, name: &str) -> Result<Arc<Module>> {
    supervisor.module(name).ok_or_else(|| {
        let modules = supervisor.modules();
        let names: Vec<_> = modules.iter().map(|module| module.name()).collect();
        let name = &name[..name.floor_char_boundary(100)];
        let hint = suggest::hint(name, &names);
        EntryError::NotFound(format!("there is no module `{name}`; {hint}"))
    })
}

/// A connector's connection fields. A field is optional if a sign-in or a default gives its value.
pub fn connection_fields(connector: Option<&Connector>) -> impl Iterator<Item = FormField> {
    let fields = connector.into_iter().flat_map(|connector| &connector.connection);
    fields.map(|(name, spec)| FormField {
        name: name.clone(),
        label: spec.prompt.clone().or(spec.field.description.clone()),
        secret: spec.field.sensitive,
        optional: !spec.field.required
            || spec.field.default.is_some()
            || spec.source == FieldSource::Auth,
        source: None,
    })
}

/// The manifest's `positionArgs`. A connection need not hold them.
pub fn position_args(manifest: &Manifest) -> impl Iterator<Item = FormField> {
    manifest.position_args.iter().map(|arg| FormField {
        name: arg.name.clone(),
        label: arg.label.clone(),
        secret: false,
        optional: true,
        source: None,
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
) -> Result<()> {
    let asked = questions.iter().map(|question| question.name.as_str());
    let known: Vec<_> = asked.chain(others.iter().copied()).collect();
    let mut unknown = answers.keys().filter(|name| !known.contains(&name.as_str()));
    let Some(name) = unknown.next() else { return Ok(()) };
    let name = &name[..name.floor_char_boundary(100)];
    Err(invalid(format!("{owner} has no field `{name}`; {}", suggest::hint(name, &known))))
}

/// Refuses to leave a required question without a value.
pub fn check_complete(owner: &str, questions: &[FormField]) -> Result<()> {
    let missing = questions.iter().filter(|field| !field.optional && field.source.is_none());
    let missing: Vec<_> = missing.map(|question| question.name.as_str()).collect();
    let Some(first) = missing.first() else { return Ok(()) };
    let all = missing.join("`, `");
    Err(invalid(format!("{owner} needs a value for `{all}`; give it as in `--set {first}=…`")))
}
