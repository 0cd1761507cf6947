//! A connector's typed actions.
//!
//! An `execution` of an action is one or more attempts, each a call on the call path. `outcome`
//! decides what a failed attempt means, and whether another follows.

mod execution;
mod outcome;

use std::sync::Arc;

use execution::Execution;
use lf_api::actions::{ActionOutcome, ActionRequest};
use lf_base::suggest::hint;
use lf_call::modules::Supervisor;
use lf_call::path::CallPath;

use crate::connectors::Connectors;

pub struct Actions {
    connectors: Arc<Connectors>,
    calls: Arc<CallPath>,
    supervisor: Arc<Supervisor>,
}

impl Actions {
    pub fn new(
        connectors: &Arc<Connectors>,
        calls: &Arc<CallPath>,
        supervisor: &Arc<Supervisor>,
    ) -> Arc<Self> {
        Arc::new(Self {
            connectors: connectors.clone(),
            calls: calls.clone(),
            supervisor: supervisor.clone(),
        })
    }

    /// Runs the action `connector.action`, and fails only if there is no such action. If this
    /// future is dropped, the attempt that is running is the last.
    pub async fn run(&self, name: &str, request: ActionRequest) -> anyhow::Result<ActionOutcome> {
        let mut known = Vec::new();
        for module in self.supervisor.modules() {
            let Some(connector) = module.spec().connector.clone() else { continue };
            if let Some((prefix, name)) = name.split_once('.')
                && prefix == connector.name
                && let Some(action) = connector.actions.get(name).cloned()
            {
                let max_timeout = module.spec().timeouts.call;
                let needs_key =
                    action.idempotency_input.is_some() && request.idempotency_key.is_none();
                let execution = Execution {
                    connectors: Arc::clone(&self.connectors),
                    calls: Arc::clone(&self.calls),
                    generated_key: needs_key.then(|| hex::encode(rand::random::<[u8; 16]>())),
                    timeout: request.timeout.unwrap_or(max_timeout).min(max_timeout),
                    name: name.into(),
                    module,
                    connector,
                    action,
                    request,
                };
                return Ok(Arc::new(execution).run().await);
            }
            known.extend(connector.actions.keys().map(|name| format!("{}.{name}", connector.name)));
        }
        let name = &name[..name.floor_char_boundary(100)];
        let known = Vec::from_iter(known.iter().map(String::as_str));
        anyhow::bail!("there is no action `{name}`; {}", hint(name, &known))
    }
}
