//! A module's data model, as it describes it.

use futures_util::{StreamExt, TryStreamExt, stream};
use lf_protocol::methods::{
    Describe, EdgesFrom, EntryPoint, ListEntryPoints, Position, TypeDescriptor,
};
use lf_protocol::{CallError, code};

use super::Caller;

/// How many types are described at once.
const AT_ONCE: usize = 8;
const MAX_PAGES_OF_EDGES: usize = 1000;

impl Caller {
    /// Every type that the module publishes, and its description if it has one.
    pub async fn types(&self) -> Result<Vec<(EntryPoint, Option<TypeDescriptor>)>, CallError> {
        let describe = |entry: EntryPoint| async move {
            let descriptor = self.describe(&entry.type_id, &entry.display_name).await?;
            Ok((entry, descriptor))
        };
        let entries = self.cached(&ListEntryPoints {}).await?;
        stream::iter(entries).map(describe).buffered(AT_ONCE).try_collect().await
    }

    /// The type that calls know by `name`.
    pub async fn type_named(&self, name: &str) -> Result<Option<TypeDescriptor>, CallError> {
        if let Some(descriptor) = self.describe(name, name).await? {
            return Ok(Some(descriptor));
        }
        // A module should know a type by either name, but some know only their own id.
        let entries = self.cached(&ListEntryPoints {}).await?;
        match entries.iter().find(|it| it.display_name == name && it.type_id != name) {
            Some(entry) => self.describe(&entry.type_id, name).await,
            None => Ok(None),
        }
    }

    async fn describe(
        &self,
        type_id: &str,
        name: &str,
    ) -> Result<Option<TypeDescriptor>, CallError> {
        let described = self.cached(&Describe { type_id: type_id.into() }).await;
        let is_silent = match &described {
            Ok(descriptor) => descriptor.is_none(),
            Err(error) => error.code == code::METHOD_NOT_IMPLEMENTED,
        };
        match is_silent && self.module.manifest().is_some_and(|it| it.offers("edgesFrom")) {
            true => self.walk_edges(name).await,
            false => described,
        }
    }

    /// A nested system's type, as seen from no record in particular, with all of its pages joined.
    async fn walk_edges(&self, name: &str) -> Result<Option<TypeDescriptor>, CallError> {
        let position = Position {
            adapter_type: self.module.name().into(),
            record_type: name.into(),
            ..Position::default()
        };
        let (mut params, mut whole) =
            (EdgesFrom { position, cursor: None }, None::<TypeDescriptor>);
        for _ in 0..MAX_PAGES_OF_EDGES {
            let Some(page) = self.cached(&params).await? else { return Ok(whole) };
            let whole = match &mut whole {
                Some(whole) => {
                    join(&mut whole.fields, page.descriptor.fields, |it| &it.field_id);
                    join(&mut whole.references, page.descriptor.references, |it| &it.field_id);
                    whole
                }
                None => whole.insert(page.descriptor),
            };
            match page.next_cursor {
                None => return Ok(Some(std::mem::take(whole))),
                cursor if cursor == params.cursor => break,
                cursor => params.cursor = cursor,
            }
        }
        Err(self.invalid_result("edgesFrom", "its pages never end"))
    }
}

/// Adds those of `more` that are new.
fn join<T>(all: &mut Vec<T>, mut more: Vec<T>, id: fn(&T) -> &String) {
    let known: std::collections::HashSet<_> = all.iter().map(id).collect();
    more.retain(|it| !known.contains(id(it)));
    all.append(&mut more);
}
