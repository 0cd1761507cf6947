//! What runs have spent.

use http::Method;

use super::{Client, Error, segment};
use crate::runs::Spend;

impl Client {
    /// What the calls of a [run](super::Module::run) have cost, unless none has reported a cost.
    pub async fn spend(&self, run: &str) -> Result<Option<Spend>, Error> {
        match self.ask(Method::GET, &format!("/v1/runs/{}", segment(run))).await {
            Err(Error::Refused { status: 404, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }
}
