//! Answering: a request's body in, an answer's body out. Nothing here knows of HTTP.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use lf_protocol::{CredentialSpec, Kind, Malformed, Request, Signature, code, signature};

use crate::ctx::{Call, Common};
use crate::door;
use crate::extras::Extras;
use crate::files::Offers;
use crate::handler::Handler;
use crate::push::Push;
use crate::{Error, Kv, Result, StartError};

/// A checked [`Module`](crate::Module) that answers calls in this process, as in its own tests.
pub struct Service {
    kind: Kind,
    routes: BTreeMap<String, Route>,
    common: Arc<Common>,
}

struct Route {
    signature: Option<&'static Signature>,
    handler: Handler,
}

impl Service {
    pub(crate) fn new(
        kind: Kind,
        install: &str,
        credentials: Vec<CredentialSpec>,
        handlers: Vec<(String, Handler)>,
    ) -> Result<Self, StartError> {
        let mut routes = BTreeMap::new();
        for (name, handler) in handlers {
            if routes.contains_key(&name) {
                return Err(StartError::DuplicateMethod(name));
            }
            let signature = signature(&name);
            routes.insert(name, Route { signature, handler });
        }
        let pool = door::pool();
        let common = Arc::new(Common {
            install: install.into(),
            credentials,
            kv: Kv::from_environment(&pool),
            emit: Push::from_environment(install, "emit", "events", &pool),
            wake: Push::from_environment(install, "wake", "keys", &pool),
            offers: Arc::default(),
            pool,
        });
        Ok(Self { kind, routes, common })
    }

    pub(crate) fn offers(&self) -> &Offers {
        &self.common.offers
    }

    /// Answers a request made for `team`. It fails only if `body` is no request envelope; every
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
            signature
                .check_params(request.params)
                .map_err(|fault| Error::bad_request(fault.path, fault.problem))?;
        }
        (route.handler)(Call::new(request, team, &self.common, extras.clone())?, request.params)?
            .await
    }
}

fn panicked(panic: &(dyn Any + Send)) -> Error {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let text = formatted.or_else(|| panic.downcast_ref().copied());
    Error::failed(format!("the handler panicked: {}", text.unwrap_or("see the module's log")))
}
