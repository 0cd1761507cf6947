//! The tools with which an agent learns what the modules have.

use std::cmp::Reverse;

use futures_util::future::join_all;
use lf_api::catalog::{Catalog, CatalogType};
use lf_base::json;
use lf_generate::JsonSchemas;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::functions::Function;
use super::scope::{Permission, Scope, in_time, unknown};
use crate::backend::{Outline, Target};
use crate::failure::{Failure, Result};

const PAGE_SIZE: usize = 40;
/// How much of a description or an error a search shows, in bytes.
const MAX_SUMMARY: usize = 200;
const MAX_CONNECTIONS: usize = 10;
const MAX_QUERY_WORDS: usize = 16;

/// Finds modules, and their record types, plugins and actions. With no arguments, it lists the
/// modules. Start here.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// Words to look for in names and descriptions. The best matches come first.
    query: Option<String>,
    /// Look only in this module. Without `query`, this lists all that it has.
    module: Option<String>,
    /// With `module`: the connection to act as, if not the default.
    using: Option<String>,
    /// The `nextPage` of the previous answer.
    page: Option<usize>,
}

#[derive(Default, Serialize)]
struct Entry {
    module: String,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    /// The tool that runs a plugin or an action.
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    connections: Vec<String>,
    /// Why a module's entries are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    unavailable: Option<String>,
}

impl Search {
    pub async fn call(self, scope: &Scope) -> Result<Box<RawValue>> {
        let query = self.query.as_deref().unwrap_or_default().to_lowercase();
        let words = query.split(|letter: char| !letter.is_alphanumeric());
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()).take(MAX_QUERY_WORDS));
        let modules = match (&self.module, &self.using) {
            (Some(module), using) => {
                let target = scope.target(module, using)?;
                vec![(target, Ok(scope.outline(target).await?))]
            }
            (None, None) => {
                let outlines = scope.outlines().await.into_iter();
                outlines.map(|(module, found)| (Target { module, using: None }, found)).collect()
            }
            (None, Some(_)) => return Err(Failure::bad_request("`using` needs `module`")),
        };
        let connections = scope.backend.connections().await.map_err(Failure::harmless)?;
        let mut surveys = Vec::new();
        for (target, outline) in modules {
            let own = connections.iter().filter(|(module, _)| module == target.module);
            let connections = own.map(|(_, name)| name.clone()).take(MAX_CONNECTIONS).collect();
            let module = Entry { connections, ..Entry::new(target.module, "module", None, None) };
            let outline = outline.map_err(|error| error.message);
            surveys.push(self.survey(scope, target, module, outline, !words.is_empty()));
        }
        let mut entries = Vec::from_iter(join_all(surveys).await.into_iter().flatten());
        // A module that could not be searched is always shown, since it may have what is wanted.
        entries.retain(|entry| {
            words.is_empty() || entry.unavailable.is_some() || entry.score(&words) > 0
        });
        entries.sort_by_cached_key(|entry| Reverse(entry.score(&words)));

        let (page, total) = (self.page.unwrap_or(1).max(1), entries.len());
        let found = entries.chunks(PAGE_SIZE).nth(page - 1).unwrap_or_default();
        let mut answer = json!({ "total": total });
        if page.saturating_mul(PAGE_SIZE) < total {
            answer["nextPage"] = (page + 1).into();
        }
        answer["found"] = json!(found);
        // Descriptions are cut only now, since a part of a secret would not be recognised.
        let masked = scope.backend.mask(json::raw(&answer));
        let mut answer = Value::deserialize(&*masked).unwrap_or_default();
        let found = answer.get_mut("found").and_then(Value::as_array_mut).into_iter().flatten();
        found.filter_map(Value::as_object_mut).for_each(summarise);
        Ok(json::raw(&answer))
    }

    /// A module's own entry, and then those of its contents if they are asked for.
    async fn survey(
        &self,
        scope: &Scope,
        target: Target<'_>,
        mut module: Entry,
        outline: Result<Outline, String>,
        has_query: bool,
    ) -> Vec<Entry> {
        let Outline { mut catalog, has_types, .. } = match outline {
            Ok(outline) => outline,
            Err(why) => return vec![Entry { unavailable: Some(why), ..module }],
        };
        module.description = catalog.description.clone().or(catalog.display_name.clone());
        if self.module.is_none() && !has_query {
            return vec![module];
        }
        if has_types {
            let whole = scope.backend.catalog(target);
            match if self.module.is_some() { whole.await } else { in_time(whole).await } {
                Ok(whole) => catalog = whole,
                Err(error) => module.unavailable = Some(format!("its types: {}", error.message)),
            }
        }
        let types = catalog.types.iter().map(|own| {
            Entry::new(target.module, "type", Some(&own.display_name), own.description.as_deref())
        });
        let functions = Function::all(&catalog, scope.permission).into_iter().map(|own| Entry {
            tool: Some(own.runner()),
            ..Entry::new(target.module, own.kind(), Some(own.name()), own.description())
        });
        [module].into_iter().chain(types).chain(functions).collect()
    }
}

fn summarise(entry: &mut Map<String, Value>) {
    for key in ["description", "unavailable"] {
        if let Some(Value::String(text)) = entry.get_mut(key)
            && text.len() > MAX_SUMMARY
        {
            *text = format!("{}…", &text[..text.floor_char_boundary(MAX_SUMMARY)]);
        }
    }
}

impl Entry {
    fn new(
        module: &str,
        kind: &'static str,
        name: Option<&str>,
        description: Option<&str>,
    ) -> Self {
        let (name, description) = (name.map(Into::into), description.map(Into::into));
        Self { module: module.into(), kind, name, description, ..Self::default() }
    }

    fn score(&self, words: &[&str]) -> usize {
        let name = self.name.as_ref().unwrap_or(&self.module).to_lowercase();
        let about = format!("{} {}", self.module, self.description.as_deref().unwrap_or_default());
        let about = about.to_lowercase();
        let score = |word: &&str| {
            // A plural finds its singular: `companies` looks for `compan`.
            let stem = ["ies", "es", "s"].iter().find_map(|end| word.strip_suffix(end));
            let stem = stem.filter(|stem| stem.len() > 2).unwrap_or(word);
            4 * usize::from(name == *word)
                + 2 * usize::from(name.contains(stem))
                + usize::from(about.contains(stem))
        };
        words.iter().map(score).sum()
    }
}

/// Gives the JSON Schema of a record type's fields, with its edges, or that of the input of a
/// plugin or an action.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Describe {
    module: String,
    /// The type, plugin or action, as `search` names it.
    name: String,
    /// `type`, if a plugin has the same name as the type that you mean.
    kind: Option<String>,
    /// The connection to act as, if not the default.
    using: Option<String>,
    /// The byte to continue from, after an answer that was cut.
    #[serde(rename = "offset")]
    _offset: Option<usize>,
}

impl Describe {
    pub async fn call(self, scope: &Scope) -> Result<Box<RawValue>> {
        let target = scope.target(&self.module, &self.using)?;
        let outline = scope.outline(target).await?;
        let mut functions = Function::all(&outline.catalog, scope.permission);
        functions.retain(|_| self.kind.as_deref() != Some("type"));
        if let Some(function) = functions.iter().find(|function| function.name() == self.name) {
            return Ok(without_nulls(describe_function(&outline.catalog, function)));
        }
        let catalog = scope.catalog(target).await?;
        if let Some(found) = catalog.types.iter().find(|own| own.display_name == self.name) {
            return Ok(without_nulls(describe_type(&catalog, found, scope.permission)));
        }
        let types = catalog.types.iter().map(|own| &*own.display_name);
        let known = Vec::from_iter(types.chain(functions.iter().map(Function::name)));
        Err(unknown("type, plugin or action", &self.name, &known))
    }
}

fn describe_function(catalog: &Catalog, function: &Function<'_>) -> Value {
    json!({
        "kind": function.kind(),
        "name": function.name(),
        "description": function.description(),
        "tool": function.runner(),
        "priced": function.is_priced().then_some(true),
        "keyed": function.is_keyed().then_some(true),
        "input": function.input_schema(),
        "output": JsonSchemas::new(catalog).action_output(function.name()),
    })
}

fn describe_type(catalog: &Catalog, record: &CatalogType, permission: Permission) -> Value {
    let (schemas, can_write) = (JsonSchemas::new(catalog), permission == Permission::Write);
    let edges = record.edges.iter().map(|edge| {
        let target = catalog.types.iter().find(|own| own.type_id == edge.target_type_id);
        json!({
            "name": edge.name,
            "to": target.map_or(&edge.target_type_id, |target| &target.display_name),
            "listable": edge.readable,
            "creatable": can_write && edge.writable,
        })
    });
    json!({
        "kind": "type",
        "name": record.display_name,
        "listable": record.readable,
        "creatable": can_write && record.writable,
        "deletable": can_write && record.deletable,
        "edges": Vec::from_iter(edges),
        "fields": schemas.record(&record.display_name),
        "writableFields": schemas.write(&record.display_name).filter(|_| can_write),
    })
}

fn without_nulls(mut object: Value) -> Box<RawValue> {
    object.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
    json::raw(&object)
}
