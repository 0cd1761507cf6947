//! The few methods whose params the host looks into: to refuse a call, or to complete it.

use futures_util::future::BoxFuture;
use lf_base::json;
use lf_base::json::Object;
use lf_protocol::{CallError, Request, code};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Call, Caller};
use crate::dispatch;
use crate::dispatch::refusal;
use crate::modules::Instance;

/// The params to send instead, if they have changed.
type Adapted = Result<Option<Box<RawValue>>, CallError>;

/// Whether there is anything to look at. Most writes have no file, and a search is cheaper than a parse.
pub fn applies(request: &Request<'_>) -> bool {
    match &*request.method {
        "deleteRecord" | "invokePlugin" => true,
        "createRecord" | "updateRecord" => request.params.get().contains("FileRef"),
        _ => false,
    }
}

impl Call {
    /// Boxed, since it may make calls of its own.
    pub(super) fn adapt<'a>(
        &'a self,
        instance: &'a Instance,
        request: &'a Request<'_>,
    ) -> BoxFuture<'a, Adapted> {
        Box::pin(async move {
            dispatch::admit(instance, request)?;
            let params =
                Object::deserialize(request.params).map_err(|it| refusal(code::BAD_REQUEST, it))?;
            let adapted = match &*request.method {
                "invokePlugin" => self.check_plugin(instance, params).await,
                "deleteRecord" => self.check_delete(&params).await.map(|()| None),
                _ => self.link_files_of_write(params).await,
            };
            // Whatever went wrong, and whatever else was sent, this call was not.
            let adapted =
                adapted.map_err(|error| CallError { dispatched: Some(false), ..error })?;
            Ok(adapted.map(|params| json::raw(&params)))
        })
    }

    pub(super) fn caller(&self) -> Caller {
        self.path.caller(&self.module, self.options.using.as_deref())
    }

    async fn check_delete(&self, params: &Object) -> Result<(), CallError> {
        let name = params.text("recordType").unwrap_or_default();
        if self.caller().type_named(&name).await?.is_some_and(|it| it.deletable) {
            return Ok(());
        }
        let (module, name) = (self.module.name(), &name[..name.floor_char_boundary(100)]);
        let message = format!(
            "module `{module}` does not describe `{name}` as `deletable`; see `lf catalog {module}`"
        );
        Err(refusal(code::DELETE_NOT_DECLARED, message))
    }
}
