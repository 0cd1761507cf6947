//! A connector's actions: how `invokeAction` finds one, and what its handler knows.

use std::collections::BTreeMap;

use lf_protocol::empty_params;
use lf_protocol::methods::{ActionContext, Fields};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::handler::{Handler, decode};
use crate::{Ctx, Error, StartError};

/// `invokeAction`'s params, with the input left for the action's own type to read.
#[derive(Deserialize)]
struct Invocation<'a> {
    action: String,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    connection: Option<Fields>,
    context: Option<ActionContext>,
}

/// The handler of `invokeAction`.
pub(crate) fn dispatcher(declared: Vec<(String, Handler)>) -> Result<Handler, StartError> {
    let mut actions = BTreeMap::new();
    for (name, handler) in declared {
        if actions.insert(name.clone(), handler).is_some() {
            return Err(StartError::DuplicateAction(name));
        }
    }
    Ok(Box::new(move |mut call, params| {
        let Invocation { action, input, connection, context } = decode(None, params)?;
        let Some(handler) = actions.get(&action) else {
            let known: Vec<_> = actions.keys().map(String::as_str).collect();
            let problem = format!("no action {action:?}; this module has {}", known.join(", "));
            return Err(Error::bad_request("action", problem));
        };
        (call.connection, call.action) =
            (connection.unwrap_or_default(), context.unwrap_or_default());
        handler(call, input.unwrap_or_else(|| empty_params()))
    }))
}

impl Ctx {
    /// In an action, the connection's fields. Empty elsewhere.
    pub fn connection(&self) -> &Fields {
        &self.0.connection
    }

    /// In an action, what is known of the attempt, such as whether it is a dry run.
    pub fn action(&self) -> &ActionContext {
        &self.0.action
    }
}
