//! Checks a project's module, beside a temporary host.
//!
//! The process is started here, because the supervisor would refuse or replace a faulty module
//! before a check saw it. The host then reaches it by address, as it would a remote module.

use std::sync::Arc;

use anyhow::Context;
use futures_util::FutureExt;
use futures_util::future::join_all;
use lf_base::Secret;
use lf_call::credentials::{self, CallCredential, Credentials};
use lf_call::modules::{HostInfo, Instance, Process, Supervisor};
use lf_call::path::inbound;
use lf_config::{ModuleSpec, Program, Project, Source};
use lf_http::{Auth, AuthHeader, Endpoint};
use lf_protocol::{Address, display_duration};
use lf_supervisor::describe_exit;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::client::{ModuleClient, Outcome};
use crate::report::{CheckError, CheckResult, Report, fail};
use crate::run::{Plan, Run};
use crate::stub_host::StubHost;
use crate::temp_project::TempProject;
use crate::{envelope, real_connection, suites};

/// What the checks use of a host.
pub struct HostParts<'a> {
    pub credentials: &'a Credentials,
    pub host_info: &'a HostInfo,
    pub supervisor: &'a Arc<Supervisor>,
}

/// `host` must have opened the temporary project, and be serving its doors.
pub async fn check(
    host: &HostParts<'_>,
    temp_project: &TempProject,
    plan: &Plan,
    report: &mut Report<'_>,
) -> anyhow::Result<()> {
    let installed = real_connection::with_install(&temp_project.real, &temp_project.subject).await;
    let installed = installed.unwrap_or_else(|error| {
        (plan.note)(&format!("what `lf connect` has stored is not used: {error:#}"));
        temp_project.subject.clone()
    });
    let (run, spec) = (&mut Run::new(plan, report), with_secret(&installed, plan)?);
    plan.mask.learn(&spec.install.values().cloned().collect::<Vec<_>>());
    // The doors serve only known modules, and this module may call them before it listens.
    host.supervisor.add(Arc::new(spec.clone()));
    let specs = temp_project.project.modules.iter();
    let others = specs.filter_map(|other| host.supervisor.module(&other.name));
    let starts = others.map(async |module| module.start().await);
    for error in join_all(starts).await.into_iter().filter_map(Result::err) {
        (plan.note)(&error.to_string());
    }
    let host_info = host.host_info.clone();
    let team = host_info.team.to_str()?.to_owned();
    let doors = Endpoint::new(host_info.host_url.parse().map_err(anyhow::Error::msg)?, None)?;
    let stub_host = StubHost::open(plan.host, &team, Some(doors))?;
    let config = match &spec.source {
        Source::Local(config) => config,
        Source::Remote { address, ca } => {
            let endpoint =
                Endpoint::new(address.clone(), ca.as_deref())?.with_outgoing(spec.outgoing()?)?;
            let client = ModuleClient::new(endpoint, spec.auth.as_slice(), &team, plan)?;
            stub_host.admit(spec.auth.as_slice(), plan);
            return check_reachable(
                run,
                host,
                &temp_project.real,
                &spec,
                spec.clone(),
                client,
                &stub_host,
            )
            .await;
        }
    };

    host_info.protected.add(&temp_project.real.location.state_dir);
    let host_info = HostInfo { host_url: stub_host.url.clone(), ..host_info };
    let process = host.supervisor.spawn_unsupervised(&host_info, &spec, config).await;
    let process = process.map_err(|error| anyhow::anyhow!("module `{}` {error:#}", spec.name))?;
    let bearer = |secret: &Secret| Auth { header: AuthHeader::Bearer, secret: secret.clone() };
    let keys = [process.auth.clone()].into_iter().chain(process.keys.iter().map(bearer));
    plan.mask.learn(&process.keys);
    stub_host.admit(&Vec::from_iter(keys), plan);
    let address = tokio::select! {
        address = listening(&process, &spec) => address,
        _ = plan.interrupt.wait() => return Ok(()),
    };
    run.report.add("listening", address.clone().map(|address| address.to_string()));
    let Ok(address) = address else { return Ok(()) };

    let auths = [bearer(&process.auth.secret), process.auth.clone()];
    let client = ModuleClient::new(Endpoint::new(address.clone(), None)?, &auths, &team, plan)?;
    let remote_spec = by_address(&spec, address, &process.auth);
    check_reachable(run, host, &temp_project.real, &spec, remote_spec, client, &stub_host).await?;
    run.check("sigterm", sigterm(&process, &spec)).await;
    process.kill().await;
    Ok(())
}

/// Supplies a secret in place of one that could not be read.
fn with_secret(spec: &ModuleSpec, plan: &Plan) -> anyhow::Result<ModuleSpec> {
    let mut spec = spec.clone();
    let Some(awaited) = spec.awaited_auth.take() else { return Ok(spec) };
    let reason = format!("`{}` has no secret in the files or the default store", spec.name);
    let secret = match spec.source {
        Source::Local(_) => Secret::random(),
        Source::Remote { .. } => plan.secret().context(reason)?,
    };
    spec.auth = Some(Auth { header: awaited.header, secret });
    Ok(spec)
}

/// A spec that reaches the process by address, with the headers that a supervised one gets.
fn by_address(spec: &ModuleSpec, address: Address, auth: &Auth) -> ModuleSpec {
    let mut spec = spec.clone();
    (spec.source, spec.auth) = (Source::Remote { address, ca: None }, Some(auth.clone()));
    spec.install.retain(|name, _| !name.starts_with("outgoing_"));
    if matches!(&auth.header, AuthHeader::Named(name) if name != http::header::AUTHORIZATION) {
        spec.install.insert("outgoing_auth".into(), Secret::new("bearer".into()));
        spec.install.insert("outgoing_token".into(), auth.secret.clone());
    }
    spec
}

async fn check_reachable(
    run: &mut Run<'_, '_>,
    host: &HostParts<'_>,
    real: &Project,
    spec: &ModuleSpec,
    mut remote_spec: ModuleSpec,
    mut client: ModuleClient,
    stub_host: &StubHost,
) -> anyhow::Result<()> {
    let Some(manifest) = envelope::manifest(run, &client, &spec.name).await else { return Ok(()) };
    client.is_bundled = matches!(&spec.source, Source::Local(process) if matches!(process.program, Program::Bundled(_)));
    let endpoint = Endpoint::new(client.endpoint.address().clone(), None)?;
    let instance = Instance::new(Arc::new(spec.clone()), endpoint, &[], manifest.clone());
    client.settings = instance.settings.clone();
    client.inbound = inbound(&instance, &stub_host.url);
    let mut sent = None;
    if !manifest.credentials.is_empty() || run.plan.using.is_some() {
        let using = run.plan.using.as_deref();
        sent = match (credentials::choose(host.credentials, &instance, using).await, using) {
            // The checks write at the provider, so a stored account is never chosen by default.
            (Err(_), Some(name)) if real_connection::has_default_store(real) => {
                real_connection::read(real, &instance, name).await?
            }
            (chosen, _) => credential(chosen, run.plan)?,
        };
    }
    if let Some(written) = sent {
        sent = as_stored(written, real, &instance, run.plan).await?;
    }
    if let Some(sent) = &sent {
        run.plan.mask.learn(&sent.secrets());
        if let Some(own) = sent.settings() {
            client.settings = Some(instance.settings_with(&own));
        }
        client.credential = Some(Value::deserialize(&*sent.to_wire())?).into();
    }
    // Use one connection at a time, so that a module that serves only one fails just
    // `concurrent-calls`.
    client.endpoint.disconnect();
    remote_spec.after.clear();
    let module = host.supervisor.add(Arc::new(remote_spec));
    let accepted = async {
        let refused = |error| CheckError::fail("a module that its project's host accepts", error);
        module.start().await.map_err(refused)?;
        module.ready().await.map_err(refused)?.endpoint.disconnect();
        Ok(format!("it agrees with {}", spec.file.file_name().unwrap_or_default().display()))
    };
    run.check("install", accepted).await;
    suites::check(run, &client, &manifest, Some(stub_host), Some(spec)).await;
    let now = client.credential.lock().clone();
    if let Some((sent, now)) = sent.zip(now)
        && let Err(error) = real_connection::save(real, &sent, &now).await
    {
        (run.plan.note)(&format!(
            "the module changed its credential, and the change is lost: {error:#}"
        ));
    }
    let _ = module.stop(Instant::now()).await;
    Ok(())
}

/// The credential that the host would send. It is not refreshed.
fn credential(
    chosen: Outcome<CallCredential>,
    plan: &Plan,
) -> anyhow::Result<Option<CallCredential>> {
    let reason = "a stored connection must be in the default store and named with `--using`";
    match chosen {
        Ok(chosen) => Ok(Some(chosen)),
        Err(error) if plan.using.is_some() => anyhow::bail!("{}; {reason}", error.message),
        Err(error) => {
            (plan.note)(&format!("calls carry no credential, as {reason}: {}", error.message));
            Ok(None)
        }
    }
}

/// The connection as the real project has it now. One that can rotate is left out if that cannot be
/// read, since its token might be spent already, and a new one could not be saved.
async fn as_stored(
    written: CallCredential,
    real: &Project,
    instance: &Instance,
    plan: &Plan,
) -> anyhow::Result<Option<CallCredential>> {
    let error = match real_connection::read(real, instance, &written.connection).await {
        Ok(stored) => return Ok(stored.or(Some(written))),
        Err(error) => error,
    };
    if !real_connection::can_rotate(&written, &instance.manifest) {
        (plan.note)(&format!("a rotated token was not looked for: {error:#}"));
        return Ok(Some(written));
    }
    let refusal = format!(
        "`{}` can be refreshed, and its newest token can be neither read nor saved: {error:#}; \
         check the module in a project with the default store, no `secrets` slot and a sign-in of \
         its own",
        written.connection
    );
    anyhow::ensure!(plan.using.is_none(), refusal);
    (plan.note)(&format!("calls carry no credential, as {refusal}"));
    Ok(None)
}

async fn listening(process: &Process, spec: &ModuleSpec) -> CheckResult<Address> {
    let limit = display_duration(spec.timeouts.start);
    let came = tokio::select! {
        biased;
        address = process.address() => return Ok(address),
        exit = process.exited() => format!("its end: it {}", describe_exit(exit)),
        () = tokio::time::sleep(spec.timeouts.start) => "no such line".into(),
    };
    let line = "`listening unix:<path>` or `listening <port>` on stdout";
    let expected = format_args!("{line} within {limit} (startTimeout)");
    fail(expected, came + &process.output.last_output())
}

async fn sigterm(process: &Process, spec: &ModuleSpec) -> CheckResult {
    if let Some(exit) = process.exited().now_or_never() {
        let came = format!("its end: it {}{}", describe_exit(exit), process.output.last_output());
        return fail("a process that runs until it is stopped", came);
    }
    let (grace, limit) = (spec.timeouts.stop, display_duration(spec.timeouts.stop));
    let expected = format!("every process to end within {limit} of SIGTERM (stopTimeout)");
    timeout(grace, process.terminate()).await.or(fail(expected, "one that runs on"))?;
    Ok(format!("it {}", describe_exit(process.exited().await)))
}
