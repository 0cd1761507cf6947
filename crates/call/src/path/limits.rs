//! The limits step: holds a call until its module's limits allow it.

use std::sync::Arc;
use std::time::Duration;

use lf_base::json;
use lf_protocol::{Answer, CallError};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::call::Call;
use crate::limits::{Admission, Limits};
use crate::metrics::Metrics;
use crate::modules::{HostInfo, Instance};

pub struct LimitStep {
    limits: Arc<Limits>,
    metrics: Arc<Metrics>,
    host_info: HostInfo,
}

impl LimitStep {
    pub fn new(limits: Arc<Limits>, metrics: Arc<Metrics>, host_info: HostInfo) -> Self {
        Self { limits, metrics, host_info }
    }

    pub fn applies(&self, instance: &Instance, connection: Option<&str>) -> bool {
        self.limits.apply_to(instance, connection)
    }

    pub async fn wait(
        &self,
        call: &Call,
        instance: &Instance,
        connection: Option<&str>,
    ) -> Result<Admission, CallError> {
        let queued = Instant::now();
        let admitted = self.limits.admit(&call.module, instance, connection, call.deadline());
        let admission = admitted.await?;
        self.metrics.record_limiter_wait(call.module.name(), queued.elapsed());
        Ok(admission)
    }

    /// The request's `hostLimits`, for a module that counts its own requests.
    pub fn host_limits(&self, module: &str, admission: &Admission) -> Option<Box<RawValue>> {
        let ticket = admission.ticket()?.expose();
        let url = self.host_info.door_url(module, "limits");
        Some(json::raw(&serde_json::json!({ "url": url, "ticket": ticket })))
    }

    /// Holds back later calls for as long as the answer's `retryAfter` asks.
    pub fn throttle(&self, instance: &Instance, connection: Option<&str>, answer: &Answer<'_>) {
        if let Some(Ok(pause)) = answer.retry_after.map(Duration::try_from_secs_f64) {
            self.limits.throttle(instance, connection, pause);
        }
    }
}
