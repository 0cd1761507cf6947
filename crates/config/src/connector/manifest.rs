//! A manifest's top level, and the schema overlays that refine it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use lf_base::suggest::hint;
use lf_yaml::{Document, Problem, Problems, Table, Value, quoted};
use serde::Deserialize;

use super::fields::FieldReader;
use super::operations::{Action, Trigger};
use super::syntax::{
    boolean, check_format, declarations, field_name, load_file, lower_name, scopes,
};
use crate::schema::{Field, Fields, Schema, Schemas, Scope};

const SCHEMES: [&str; 5] = ["none", "api_key", "bearer", "basic", "oauth2"];

/// The version of the manifest format that `lf` reads.
pub const MANIFEST_FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Connector {
    /// The `connector` key: the part of an action's name before the dot.
    pub name: String,
    pub version: semver::Version,
    pub auth: AuthScheme,
    /// `auth.scopes`, which every action and trigger needs beside its own.
    pub scopes: BTreeSet<String>,
    pub connection: IndexMap<String, ConnectionField>,
    pub self_hosted: bool,
    pub schemas: Schemas,
    pub actions: IndexMap<String, Action>,
    pub triggers: IndexMap<String, Trigger>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AuthScheme {
    None,
    ApiKey,
    Bearer,
    Basic,
    OAuth2,
    /// The scheme's whole name, which starts with `x-`.
    Vendor(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConnectionField {
    pub field: Field,
    pub source: FieldSource,
    pub prompt: Option<String>,
    /// The `in` key: the part of the provider's address that the field supplies.
    pub part: Option<AddressPart>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldSource {
    #[default]
    User,
    Auth,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AddressPart {
    Host,
    Path,
}

impl Connector {
    /// Reads a manifest, or returns everything that is wrong with it.
    pub fn load(file: &Path) -> Result<Self, Problems> {
        load_file(file, Self::read)
    }

    /// Reads an overlay of this connector. If `connection` is given, the overlay must be for it.
    pub fn load_overlay(&self, file: &Path, connection: Option<&str>) -> Result<Overlay, Problems> {
        let overlay = load_file(file, |document| Overlay::read(document, self, connection));
        overlay.map_err(|problems| problems.iter().map(labelled).collect())
    }

    pub fn scope<'a>(&'a self, overlay: Option<&'a Overlay>) -> Scope<'a> {
        Scope { schemas: &self.schemas, refinements: overlay.map(|overlay| &overlay.schemas) }
    }

    /// The result is complete only if no problem was reported.
    pub(crate) fn read(document: &Document<'_>) -> Option<Self> {
        let mut table = document.table()?;
        check_format(&mut table, "manifest", MANIFEST_FORMAT).then_some(())?;
        let name =
            table.require_with("connector", "its namespace", |value| value.parse(lower_name));
        let version = table.require_with("version", "one such as `1.0.0`", |value| {
            value.parse(|text| text.parse().context("is not SemVer, such as `1.0.0`"))
        });
        let self_hosted = table.read("self_hosted", boolean).unwrap_or(false);

        let schemas = table.take("schemas").and_then(|value| value.table().map(|map| (value, map)));
        let (schemas, names) = schemas.unzip();
        let names = names.map(Table::into_all_entries).unwrap_or_default();
        let fields = FieldReader::new(names.into_iter().map(|(name, _)| name).collect());
        let mut auth = table.require_with("auth", "`auth: {type: …}`", Value::table);
        let scheme =
            auth.as_mut().and_then(|auth| auth.require("type", "its scheme")?.parse(scheme));
        let has_auth = scheme != Some(AuthScheme::None);
        let scopes = auth.as_mut().map(|auth| scopes(auth, has_auth)).unwrap_or_default();
        auth.into_iter().for_each(Table::finish);

        let schemas = declarations(schemas, lower_name, |table| fields.schema(table));
        let connection = declarations(table.take("connection"), field_name, |table| {
            ConnectionField::read(table, &fields, self_hosted)
        });
        let (actions, triggers) = (table.take("actions"), table.take("triggers"));
        let is_empty = |value: &Value<'_>| {
            value.json().as_object().is_some_and(|map| map.keys().all(|key| key.starts_with("x-")))
        };
        if actions.iter().chain(&triggers).all(is_empty) {
            table.refuse("declares nothing; add at least one of `actions` and `triggers`");
        }
        let actions =
            declarations(actions, lower_name, |table| Action::read(table, &fields, has_auth));
        let triggers = declarations(triggers, lower_name, |table| {
            Trigger::read(table, &fields, has_auth, &schemas)
        });
        table.finish_strictly();
        fields.finish(Scope { schemas: &schemas, refinements: None });
        let (name, version, auth) = (name?, version?, scheme?);
        Some(Self {
            name,
            version,
            auth,
            scopes,
            connection,
            self_hosted,
            schemas,
            actions,
            triggers,
        })
    }
}

impl ConnectionField {
    fn read<'a>(
        table: &mut Table<'a>,
        reader: &FieldReader<'a>,
        self_hosted: bool,
    ) -> Option<Self> {
        let field = reader.field(table);
        let source = table.read("source", Value::word).unwrap_or_default();
        let prompt = table.read("prompt", Value::text).map(Into::into);
        let part = table.read("in", Value::word);
        if part == Some(AddressPart::Host) && table.take("pattern").is_none() && !self_hosted {
            table.refuse("a field with `in: host` needs a `pattern`, unless `self_hosted` is true");
        }
        Some(Self { field, source, prompt, part })
    }
}

fn scheme(text: &str) -> Result<AuthScheme> {
    Ok(match text {
        "none" => AuthScheme::None,
        "api_key" => AuthScheme::ApiKey,
        "bearer" => AuthScheme::Bearer,
        "basic" => AuthScheme::Basic,
        "oauth2" => AuthScheme::OAuth2,
        _ if text.starts_with("x-") && text != "x-" => AuthScheme::Vendor(text.into()),
        _ => bail!("unknown scheme {}; {}", quoted(text), hint(text, &SCHEMES)),
    })
}

/// The version of the overlay format that `lf` reads.
pub const OVERLAY_FORMAT: u32 = 1;

/// The fields that one connection gives to a manifest's extension points.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    /// The name of the connection that the overlay is for.
    pub connection: String,
    /// The fields of each extension point.
    pub schemas: IndexMap<String, Fields>,
}

impl Overlay {
    fn read(document: &Document<'_>, connector: &Connector, entry: Option<&str>) -> Option<Self> {
        let declared = &connector.schemas;
        let mut table = document.table()?;
        check_format(&mut table, "overlay", OVERLAY_FORMAT).then_some(())?;
        let mut target = |key, wanted: Option<&str>| {
            table.require(key, &format!("the {key} that it is for"))?.parse(|text| match wanted {
                Some(wanted) if wanted != text => bail!("is {}, and not `{wanted}`", quoted(text)),
                _ => Ok(text.to_owned()),
            })
        };
        target("connector", Some(&connector.name));
        let connection = target("connection", entry).unwrap_or_default();

        let reader = FieldReader::new(declared.keys().map(String::as_str).collect());
        let points = declared.iter().filter(|(_, schema)| **schema == Schema::Extension);
        let points: Vec<_> = points.map(|(name, _)| name.as_str()).collect();
        let refined =
            table.require_with("schemas", "the fields of its extension points", Value::table);
        let mut schemas = IndexMap::new();
        for (name, value) in refined.map(Table::into_all_entries).unwrap_or_default() {
            if points.contains(&name) {
                schemas.insert(name.to_owned(), reader.fields(Some(value)));
            } else if !name.starts_with("x-") {
                let hint = hint(name, &points);
                value.refuse(format!("is no schema with `defined_by: connection`; {hint}"));
            }
        }
        table.finish_strictly();
        reader.finish(Scope { schemas: declared, refinements: Some(&schemas) });
        Some(Self { connection, schemas })
    }
}

/// Starts the message with the name of its condition, which follows from the problem's key.
fn labelled(problem: &Problem) -> Problem {
    let path: Vec<_> = problem.key.iter().flat_map(|key| key.split('.')).collect();
    let condition = match path[..] {
        [] if problem.message.contains("is missing") => "missing-field",
        ["connector" | "connection"] => "target",
        ["schemas", _] if problem.message.contains("defined_by") => "unknown-schema",
        ["schemas", _, ..] => "invalid-field",
        _ => "format",
    };
    Problem { message: format!("{condition}: {}", problem.message), ..problem.clone() }
}
