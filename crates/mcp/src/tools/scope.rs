//! What one request may reach, and finding modules and types in it by name.

use std::time::Duration;

use futures_util::future::join_all;
use lf_api::catalog::{Catalog, CatalogType};
use lf_base::json;
use lf_base::suggest::hint;
use lf_protocol::{CallError, code};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::backend::{Backend, Outline, Target};
use crate::failure::{Failure, Result};

/// How long an answer about every module waits for one of them.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(5);

/// Each allows what those before it do.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Permission {
    /// All that a read-only token may do.
    ReadRecords,
    /// Also the plugins and actions that declare that they only read.
    Read,
    Write,
}

pub struct Scope {
    pub backend: Box<dyn Backend>,
    pub modules: Vec<String>,
    pub permission: Permission,
}

impl Scope {
    pub fn target<'a>(&self, module: &'a str, using: &'a Option<String>) -> Result<Target<'a>> {
        find("module", module, &self.modules, |name| name)?;
        Ok(Target { module, using: using.as_deref() })
    }

    pub async fn outline(&self, target: Target<'_>) -> Result<Outline> {
        self.backend.outline(target.module).await.map_err(Failure::harmless)
    }

    pub async fn catalog(&self, target: Target<'_>) -> Result<Catalog> {
        self.backend.catalog(target).await.map_err(Failure::harmless)
    }

    pub async fn outlines(&self) -> Vec<(&str, Result<Outline, CallError>)> {
        let mut outlines = Vec::new();
        for module in &self.modules {
            outlines.push(in_time(self.backend.outline(module)));
        }
        self.modules.iter().map(String::as_str).zip(join_all(outlines).await).collect()
    }

    /// Calls a method that only reads.
    pub async fn read(
        &self,
        target: Target<'_>,
        method: &str,
        params: &Value,
    ) -> Result<Box<RawValue>> {
        self.backend.call(target, method, &json::raw(params)).await.map_err(Failure::harmless)
    }
}

/// For one module's part in an answer about all of them.
pub async fn in_time<T>(work: impl Future<Output = Result<T, CallError>>) -> Result<T, CallError> {
    let late = |_| CallError::new(code::TIMEOUT, "it is slow to answer; name it as `module`");
    tokio::time::timeout(SURVEY_TIMEOUT, work).await.map_err(late)?
}

/// The item called `name`, or else a failure that suggests others.
pub fn find<'a, T>(
    noun: &str,
    name: &str,
    items: &'a [T],
    name_of: impl Fn(&T) -> &String,
) -> Result<&'a T> {
    items.iter().find(|item| name_of(item) == name).ok_or_else(|| {
        unknown(noun, name, &Vec::from_iter(items.iter().map(|item| name_of(item).as_str())))
    })
}

pub fn unknown(noun: &str, name: &str, known: &[&str]) -> Box<Failure> {
    let name = &name[..name.floor_char_boundary(100)];
    Failure::bad_request(format!("there is no {noun} `{name}`; {}", hint(name, known)))
}

pub fn record_type<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a CatalogType> {
    find("type", name, &catalog.types, |own| &own.display_name)
}
