//! Connectors' actions.

use http::Method;
use lf_api::actions::{ActionOutcome, ActionRequest};

use super::{Client, Error, segment};

impl Client {
    /// Runs the action that `name` gives as `connector.action`. Its failure is an outcome, and no error.
    pub async fn action(
        &self,
        name: &str,
        request: &ActionRequest,
    ) -> Result<ActionOutcome, Error> {
        self.submit(Method::POST, &format!("/v1/actions/{}", segment(name)), request).await
    }
}
