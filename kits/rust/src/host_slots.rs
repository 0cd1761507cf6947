//! Asking the host's `models` and `ocr` slots, through their doors.

use lf_protocol::slots::{CallModel, ModelAnswer, OcrText, ReadOcr};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::door::{self, Door};
use crate::{Ctx, Result};

impl Ctx {
    /// Asks the host's models, and adds the cost to this call's answer. The manifest must declare
    /// `host_models`. It waits as long as the host does, and never asks twice.
    pub async fn models(&self, call: CallModel) -> Result<ModelAnswer> {
        self.ask_slot("models", &call).await
    }

    /// Has the host read the text of an image or a scanned PDF, and adds the cost to this call's
    /// answer. The codes `ocr_slot_empty` and `unsupported_type` say that it cannot.
    pub async fn ocr(&self, read: ReadOcr) -> Result<OcrText> {
        self.ask_slot("ocr", &read).await
    }

    async fn ask_slot<T: DeserializeOwned>(
        &self,
        name: &'static str,
        params: &impl Serialize,
    ) -> Result<T> {
        let common = &self.0.common;
        let door = Door::of_host(&common.install, name, &common.pool)
            .ok_or_else(|| door::no_host(&format!("ask for {name}")))?;
        let (status, answer) = door.send(params).await?;
        self.0.extras.charge_as_in(&answer);
        door.check(status, &answer)?;
        door.read(&answer)
    }
}
