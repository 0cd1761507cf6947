//! What runs have spent, and their ends.

use http::Method;
use lf_api::runs::{Ending, Spend};
use lf_protocol::CallError;
use serde::Serialize;

use super::{Client, Error, segment};

impl Client {
    /// What the calls of a [run](super::Module::run) have cost, unless none has reported a cost.
    pub async fn spend(&self, run: &str) -> Result<Option<Spend>, Error> {
        match self.ask(Method::GET, &format!("/v1/runs/{}", segment(run))).await {
            Err(Error::Refused { status: 404, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Says how a run ended. A host that records then writes the run's line.
    pub async fn end_run(
        &self,
        run: &str,
        outcome: Result<impl Serialize, CallError>,
    ) -> Result<(), Error> {
        let ending = match outcome {
            Ok(it) => Ending::Result(serde_json::value::to_raw_value(&it).map_err(Error::json)?),
            Err(error) => Ending::Failure(error.into()),
        };
        let body = serde_json::to_vec(&ending).map_err(Error::json)?;
        let route = format!("/v1/runs/{}/end", segment(run));
        self.send(Method::POST, &route, body.into()).await.map(drop)
    }
}
