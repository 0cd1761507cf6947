//! A module's state, as an application sees it.

use lf_protocol::slots::{KvAnswer, KvOp};

use super::{Error, Module};

impl Module {
    /// One operation on the state that the module keeps in `ctx.kv`. A write is durable on return.
    pub async fn kv(&self, op: &KvOp) -> Result<KvAnswer, Error> {
        let body = serde_json::to_vec(op).map_err(Error::json)?;
        let route = format!("{}/kv", self.route);
        let answer = self.client.send(http::Method::POST, &route, body.into()).await?;
        op.read_answer(serde_json::from_slice(&answer).map_err(Error::json)?).map_err(Error::json)
    }
}
