//! Routes `invokeAction`, `invokePlugin` and `poll` to the handler that each call names.

use std::collections::BTreeMap;

use lf_protocol::methods::{ActionContext, Fields, Method, Poll};
use lf_protocol::{Plugin, empty_params};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::decode::decode;
use crate::handler::Handler;
use crate::{Error, StartError};

/// `invokeAction`'s params, with the input left for the action's own type to read.
#[derive(Deserialize)]
struct ActionCall<'a> {
    action: String,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    connection: Option<Fields>,
    context: Option<ActionContext>,
}

/// The handler of `invokeAction`.
pub(crate) fn actions(declared: Vec<(String, Handler)>) -> Result<Handler, StartError> {
    let mut actions = BTreeMap::new();
    for (name, handler) in declared {
        if actions.insert(name.clone(), handler).is_some() {
            return Err(StartError::DuplicateAction(name));
        }
    }
    Ok(Box::new(move |mut call, params| {
        let ActionCall { action, input, connection, context } = decode(None, params)?;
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

/// `invokePlugin`'s params, with the arguments left for the plugin's own type to read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PluginCall<'a> {
    name: String,
    #[serde(borrow)]
    config: Option<&'a RawValue>,
    extracted_context: Option<Fields>,
}

/// The handler of `invokePlugin`.
pub(crate) fn plugins(plugins: Vec<(Plugin, Handler)>) -> Handler {
    let camel_names: Vec<_> = plugins.iter().map(|(plugin, _)| plugin.camel_name()).collect();
    Box::new(move |mut call, params| {
        let PluginCall { name, config, extracted_context } = decode(None, params)?;
        let mut named = plugins.iter().zip(&camel_names);
        let Some(((plugin, handler), _)) =
            named.find(|((plugin, _), camel)| plugin.name == name || **camel == name)
        else {
            let known: Vec<_> = plugins.iter().map(|(plugin, _)| &*plugin.name).collect();
            let problem = format!("no plugin {name:?}; this package has {}", known.join(", "));
            return Err(Error::bad_request("name", problem));
        };
        let config = config.unwrap_or_else(|| empty_params());
        let given: BTreeMap<String, Option<IgnoredAny>> = decode(Some("config"), config)?;
        let is_missing = |arg: &&String| given.get(*arg).is_none_or(Option::is_none);
        if let Some(arg) = plugin.spec.required_args.iter().find(is_missing) {
            return Err(Error::bad_request(format!("config.{arg}"), "missing"));
        }
        call.extracted_context = extracted_context.unwrap_or_default();
        handler(call, config)
    })
}

/// The handlers of `Poll` and of `PollEdge`, which are one method on the wire.
#[derive(Default)]
pub(crate) struct Polls {
    pub of_events: Vec<Handler>,
    pub of_edges: Vec<Handler>,
}

#[derive(Deserialize)]
struct PollCall {
    edge: Option<IgnoredAny>,
}

impl Polls {
    /// The handler of `poll`, if there is one. `is_declared` says whether the manifest has `poll`.
    pub fn into_handler(mut self, is_declared: bool) -> Result<Option<Handler>, StartError> {
        if self.of_events.len() > 1 || self.of_edges.len() > 1 {
            return Err(StartError::DuplicateMethod(Poll::NAME.into()));
        }
        let (of_events, of_edges) = match (self.of_events.pop(), self.of_edges.pop()) {
            (None, None) => return Ok(None),
            (Some(_), _) if !is_declared => return Err(StartError::UndeclaredPoll),
            (None, _) if is_declared => return Err(StartError::UnhandledPoll),
            handlers => handlers,
        };
        Ok(Some(Box::new(move |call, params| {
            let (handler, problem) = match decode::<PollCall>(None, params)?.edge {
                Some(_) => (&of_edges, "this module polls no edge"),
                None => (&of_events, "missing; this module polls only edges"),
            };
            handler.as_ref().ok_or_else(|| Error::bad_request("edge", problem))?(call, params)
        })))
    }
}
