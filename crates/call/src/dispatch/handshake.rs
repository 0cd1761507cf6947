//! Asking a copy for its `manifest`: first to hold it against its file, later as a sign of life.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lf_base::Mask;
use lf_config::{ModuleSpec, Source};
use lf_http::{Connection, Endpoint};
use lf_protocol::{Answer, CallError, Kind, Manifest, Request, empty_params};
use serde_json::value::RawValue;

use super::failure::describe;
use super::opening;
use crate::modules::{Handshake, Instance};

/// A manifest is held in memory for as long as its module runs.
const MAX_ANSWER: usize = 4 * 1024 * 1024;
/// How long, and how often, a copy that has hung up on a call is asked whether it lives.
const DEATH_WATCH: Duration = Duration::from_secs(1);
const DEATH_PROBES: usize = 3;

pub struct ReadManifest;

impl Handshake for ReadManifest {
    fn greet<'a>(
        &'a self,
        spec: &'a ModuleSpec,
        endpoint: &'a Endpoint,
        mask: &'a Mask,
    ) -> BoxFuture<'a, anyhow::Result<Manifest>> {
        async move {
            let result = ask_manifest(endpoint, connect(endpoint).await?, mask).await?;
            let manifest = Manifest::parse(&result).context("has a manifest that lf refuses")?;
            agree(spec, &manifest)?;
            spec.slot.map(|slot| opening::check_fit(slot, &manifest)).transpose()?;
            Ok(manifest)
        }
        .boxed()
    }

    fn probe<'a>(&'a self, instance: &'a Instance) -> BoxFuture<'a, anyhow::Result<()>> {
        async move {
            let connection = match instance.endpoint.connect().await {
                Ok(connection) => connection,
                // Any other failure to connect is the host's own, such as a want of descriptors.
                Err(error) => {
                    super::report_if_dead(instance, &error);
                    return Ok(());
                }
            };
            ask_manifest(&instance.endpoint, connection, &instance.mask).await.map(drop)
        }
        .boxed()
    }

    fn open<'a>(&'a self, instance: &'a Instance) -> BoxFuture<'a, anyhow::Result<()>> {
        async move {
            match instance.manifest.kind() {
                Kind::Core => opening::open(instance, connect(&instance.endpoint).await?).await,
                Kind::Adapter | Kind::Plugin => Ok(()),
            }
        }
        .boxed()
    }
}

/// Returns once a process that has hung up on a call answers again or no longer listens.
///
/// A dying process closes its sockets one by one. Without this wait, a retry or the next call in
/// line for the permit could reach one that is still open, and fail as one that may have taken effect.
pub async fn outlast_death(instance: &Instance) {
    let endpoint = &instance.endpoint;
    let watch = async {
        endpoint.disconnect();
        for _ in 0..DEATH_PROBES {
            let Ok(connection) = endpoint.connect().await else { return };
            if ask_manifest(endpoint, connection, &instance.mask).await.is_ok() {
                return;
            }
        }
    };
    if matches!(instance.spec.source, Source::Local(_)) {
        let _ = tokio::time::timeout(DEATH_WATCH, watch).await;
    }
}

async fn connect(endpoint: &Endpoint) -> anyhow::Result<Connection> {
    endpoint.connect().await.map_err(|error| {
        anyhow!(
            "cannot be reached at {}: {error}{}",
            endpoint.address(),
            lf_supervisor::sys::advice(&error)
        )
    })
}

async fn ask_manifest(
    endpoint: &Endpoint,
    connection: Connection,
    mask: &Mask,
) -> anyhow::Result<Box<RawValue>> {
    ask(endpoint, connection, &Request::new("manifest", empty_params()), mask).await
}

/// A call of the host's own, which takes no lease. An error completes a sentence about the module.
pub async fn ask(
    endpoint: &Endpoint,
    connection: Connection,
    request: &Request<'_>,
    mask: &Mask,
) -> anyhow::Result<Box<RawValue>> {
    let method = &request.method;
    let reply =
        (endpoint.exchange(connection, endpoint.post(request.to_vec().into()), MAX_ANSWER).await)
            .with_context(|| format!("gave no answer to `{method}`"))?;
    ensure!(reply.status.is_success(), "answered `{method}` with {}", describe(&reply, mask));
    let answer = Answer::parse(&reply.body)
        .with_context(|| format!("answered `{method}` with no envelope"))?;
    match answer.outcome {
        Ok(result) => Ok(result.to_owned()),
        Err(error) => bail!(
            "answered `{method}` with the error {}",
            serde_json::from_str::<CallError>(error.get())?
        ),
    }
}

fn agree(spec: &ModuleSpec, manifest: &Manifest) -> anyhow::Result<()> {
    let kind = spec.kind.unwrap_or(manifest.kind());
    ensure!(
        (spec.kind == Some(Kind::Core)) == (manifest.kind() == Kind::Core),
        "is of kind `{0}` by its manifest; write `kind: {0}` in {1}",
        manifest.kind(),
        spec.file.display()
    );
    if let (Kind::Adapter, Some(adapter_type)) = (kind, &manifest.adapter_type) {
        ensure!(
            *adapter_type == spec.name,
            "has the adapterType `{adapter_type}` in its manifest, and an adapter's name must \
             equal that; write `name: {adapter_type}` in {}",
            spec.file.display()
        );
    }
    Ok(())
}
