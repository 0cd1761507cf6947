//! Routes `invokeAction` to the handlers of a connector's actions.

use std::collections::BTreeMap;

use lf_protocol::empty_params;
use lf_protocol::methods::{ActionContext, Fields};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::decode::decode;
use crate::handler::Handler;
use crate::{Error, StartError};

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
        call.connection = connection.unwrap_or_default();
        call.action = context.unwrap_or_default();
        handler(call, input.unwrap_or_else(|| empty_params()))
    }))
}
