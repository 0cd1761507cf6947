//! Turns a request's body into an answer's body. Nothing here knows of HTTP.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use lf_protocol::{Kind, Malformed, Manifest, Request, Signature, code, signature};

use crate::ctx::{Call, Shared};
use crate::extras::Extras;
use crate::handler::Handler;
use crate::host::Host;
use crate::{Error, Result, StartError};

/// A checked [`Module`](crate::Module) that answers calls in this process.
pub struct Service {
    kind: Kind,
    routes: BTreeMap<String, Route>,
    pub(crate) shared: Arc<Shared>,
}

struct Route {
    signature: Option<&'static Signature>,
    handler: Handler,
}

impl Service {
    pub(crate) fn new(
        manifest: &Manifest,
        handlers: Vec<(String, Handler)>,
        host: Arc<dyn Host>,
    ) -> Result<Self, StartError> {
        let mut routes = BTreeMap::new();
        for (name, handler) in handlers {
            if routes.contains_key(&name) {
                return Err(StartError::DuplicateMethod(name));
            }
            let signature = signature(&name);
            routes.insert(name, Route { signature, handler });
        }
        Ok(Self { kind: manifest.kind(), routes, shared: Arc::new(Shared::new(manifest, host)) })
    }

    /// Answers a request made for `team`. It fails only if `body` is not a request envelope; every
    /// other failure, a handler's panic included, is an answer.
    pub async fn answer(&self, body: &[u8], team: Option<&str>) -> Result<Vec<u8>, Malformed> {
        let request = Request::parse(body)?;
        let extras = Extras::default();
        let outcome = AssertUnwindSafe(self.dispatch(&request, team, &extras)).catch_unwind().await;
        let answer = outcome
            .unwrap_or_else(|panic| Err(panicked(&*panic)))
            .unwrap_or_else(|error| error.into_answer(self.kind, &request.method, &extras));
        Ok(extras.append_to(answer))
    }

    async fn dispatch(
        &self,
        request: &Request<'_>,
        team: Option<&str>,
        extras: &Extras,
    ) -> Result<Vec<u8>> {
        request.check_version()?;
        let Some(route) = self.routes.get(&*request.method) else {
            let message = format!("no method {:?}; `manifest` lists them", request.method);
            return Err(Error::new(code::METHOD_NOT_IMPLEMENTED, message));
        };
        if let Some(signature) = route.signature {
            let checked = signature.check_params(request.params);
            checked.map_err(|fault| Error::bad_request(fault.path, fault.problem))?;
        }
        let call = Call::new(request, team, &self.shared, extras.clone())?;
        (route.handler)(call, request.params.to_raw())?.await
    }
}

fn panicked(panic: &(dyn Any + Send)) -> Error {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let text = formatted.or_else(|| panic.downcast_ref().copied());
    Error::failed(format!("the handler panicked: {}", text.unwrap_or("see the module's log")))
}
