//! Reads `lf.yaml` and the rest of its project.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use lf_api::listens::ListenRequest;
use lf_base::money::Dollars;
use lf_discovery::{Environment, Location};
use lf_http::tls::TlsFiles;
use lf_protocol::{Address, Origin};
use lf_yaml::{Document, Problem, Problems, Report, Table, Value, file, quoted};

use crate::bundled::Bundle;
use crate::core::{Core, SlotChoices};
use crate::externals;
use crate::hosts::AllowHosts;
use crate::installs::{Entry, Installs};
use crate::key::KeySource;
use crate::listens::{self, Deliveries, Listen, Overrides};
use crate::module::ModuleSpec;
use crate::module_file::ProjectContext;
use crate::order::Graph;
use crate::otel::OtelVariables;
use crate::processes::{self, ProcessSpec};
use crate::scalars::{flag, positive_duration, size};
use crate::source::Source;
use crate::supervision::Timeouts;
use crate::trigger::ModuleLookup;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_LISTEN: ListenAddress =
    ListenAddress::Exact(SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 4100));
const DEFAULT_MAX_BODY_SIZE: usize = 128 << 20;
const DEFAULT_MAX_FILE_SIZE: u64 = 16 << 30;
/// Keys of a Compose file, and what takes their place.
const COMPOSE_KEYS: [(&str, &str); 3] = [
    ("env_file", "lf reads the .env beside this file by itself"),
    ("environment", "write `env` in a process, or in a module's lf-external.yaml"),
    (
        "services",
        "write `processes`; a module is a folder under `externals`, with an lf-external.yaml",
    ),
];

/// Where a host serves on TCP.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ListenAddress {
    /// A port on the loopback addresses of both families.
    Localhost(u16),
    Exact(SocketAddr),
}

impl ListenAddress {
    /// The address that clients are told.
    fn primary(self) -> SocketAddr {
        match self {
            Self::Localhost(port) => (Ipv4Addr::LOCALHOST, port).into(),
            Self::Exact(address) => address,
        }
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Localhost(port) => write!(f, "localhost:{port}"),
            Self::Exact(address) => address.fmt(f),
        }
    }
}

/// Everything that a project's files say. Every path is absolute.
#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    pub location: Location,
    /// The bundled modules that the project may name.
    pub bundle: Bundle,
    /// The TCP address to serve on.
    pub listen: ListenAddress,
    /// A second TCP address, which serves only what is safe to publish.
    pub public_listen: Option<ListenAddress>,
    /// How the outside reaches the doors: HTTP or HTTPS, with no query and no final slash.
    pub public_url: Option<String>,
    /// Where a provider sends the browser after a sign-in, as it was written.
    pub redirect_uri: Option<String>,
    /// Present when `listen` serves HTTPS.
    pub tls: Option<TlsFiles>,
    /// Whether a proxy or a private network protects plain HTTP beyond loopback.
    pub is_network_trusted: bool,
    /// A UUID, in lower case with hyphens.
    pub team: Option<String>,
    /// The largest request or answer, in bytes.
    pub max_body_size: usize,
    /// The largest stored file, in bytes.
    pub max_file_size: u64,
    /// The project's `startTimeout`, before any module overrides it.
    pub start_timeout: Duration,
    /// The cap on one run's spend.
    pub max_run_cost: Option<Dollars>,
    /// The hosts that a self-hosted connector's connection may name.
    pub allow_hosts: AllowHosts,
    /// The folder of modules. `None` if it is the default folder and does not exist.
    pub externals: Option<PathBuf>,
    /// Where the secrets are read from, whether or not it exists.
    pub secrets_file: PathBuf,
    /// The hand-written connections, by name.
    pub connections: BTreeMap<String, Entry>,
    pub key: KeySource,
    pub core: Core,
    /// The processes that must be ready before a slot is opened.
    pub core_after: Vec<String>,
    /// In start order: dependencies first, otherwise by name.
    pub modules: Vec<Arc<ModuleSpec>>,
    /// In the order in which they are written.
    pub processes: Vec<Arc<ProcessSpec>>,
    /// Where each process is written. It is no part of a spec, since moving one changes nothing.
    pub process_places: BTreeMap<String, Problem>,
    pub listens: BTreeMap<String, Arc<Listen>>,
    /// The names under which several created listens may share their receipts.
    pub listen_groups: BTreeSet<String>,
    pub deliveries: Deliveries,
    /// The time between polls, in place of what a module declares.
    pub poll_every: Overrides,
    /// For how long an arrival may be repeated, in place of what a module declares.
    pub resend_window: Overrides,
    /// Present if the `OTEL_*` variables turn tracing on.
    pub tracing: Option<lf_trace::Settings>,
    /// The variables that the files were read with.
    pub env: Environment,
    /// Lines to show the user, about things that do not stop the project.
    pub notices: Vec<String>,
}

impl Project {
    /// Reads the project, or returns everything that is wrong with it.
    pub fn load(location: &Location, bundle: Bundle) -> Result<Self, Problems> {
        let (project, problems) = Self::inspect(location, bundle);
        if problems.is_empty() { Ok(project) } else { Err(problems) }
    }

    /// Reads as much as possible, and returns every problem. If there are problems, the project is
    /// only fit for further checks: defaults replace bad values, and modules may be missing.
    pub fn inspect(location: &Location, bundle: Bundle) -> (Self, Problems) {
        Self::inspect_in(location, bundle, &Environment::of_process())
    }

    pub(crate) fn inspect_in(
        location: &Location,
        bundle: Bundle,
        env: &Environment,
    ) -> (Self, Problems) {
        let report = Report::default();
        let env = env.for_project(&location.root, &report);
        let project = Self::read(location, bundle, &env, &report);
        let (problems, notices) = report.finish(&location.file);
        (Self { notices, ..project }, problems)
    }

    /// Fails if serving the API on `address` would put its token on a network in the clear.
    pub fn check_listener(&self, address: SocketAddr) -> Result<()> {
        let is_protected = self.tls.is_some() || self.is_network_trusted;
        refuse_clear_text(address, is_protected, "the API token")
    }

    /// Reads a listen that an application creates, by the rules for one in `lf.yaml`. No variable in
    /// it is expanded.
    pub fn read_listen(
        &self,
        name: &str,
        request: &ListenRequest,
        created_at: jiff::Timestamp,
    ) -> Result<Listen, Problems> {
        let lookup = ModuleLookup { modules: &self.modules, is_complete: true, env: &self.env };
        Listen::of_request(name, request, created_at, &self.location.file, &lookup)
    }

    /// The order in which keys are taken is the order in which a hint lists them.
    fn read(location: &Location, bundle: Bundle, env: &Environment, report: &Report) -> Self {
        let variables = env.variables();
        let document = Document::read(&location.file, report).expanding(&variables);
        let (mut table, salvaged_folder) = match document.table() {
            Some(table) => (table, None),
            None => (document.empty_table(), document.salvage("externals", |value| value.path())),
        };
        let choices = SlotChoices::take(&mut table);
        let listens = table.take("listens");
        let groups = table.take("listenGroups");
        let processes = table.take("processes");
        let key = KeySource::find(table.read("keyFile", Value::path), env);
        let idle_timeout =
            table.parse("moduleIdleTimeout", positive_duration).unwrap_or(DEFAULT_IDLE_TIMEOUT);
        let default_folder = location.root.join("externals");
        let externals = match (table.take("externals"), salvaged_folder) {
            (Some(value), _) => folder(&value),
            (None, Some(path)) => Some(path),
            (None, None) => file::is_present(&default_folder).then_some(default_folder),
        };
        // `Location` has read this key already, but without reporting its problems.
        table.read("stateDir", Value::path);
        let (listen_key, public_key) = (table.take("listen"), table.take("publicListen"));
        let listen = table.parse("listen", listen).unwrap_or(DEFAULT_LISTEN);
        let public_listen = table.parse("publicListen", |text| public_listen(text, listen));
        let public_url = table.parse("publicUrl", public_url);
        let deliveries = table.nested("deliveries", Deliveries::read).unwrap_or_default();
        let redirect_uri = table.nested("oauth", |oauth| oauth.parse("redirectUri", redirect_uri));
        let poll_every = table.read("pollEvery", Overrides::read).unwrap_or_default();
        let resend_window = table.read("resendWindow", Overrides::read).unwrap_or_default();
        let tls = table.nested("tls", tls);
        let is_network_trusted = table.parse("trustedNetwork", flag).unwrap_or(false);
        let is_protected = is_network_trusted || table.take("tls").is_some();
        listen_key.and_then(|key| {
            key.check(refuse_clear_text(listen.primary(), is_protected, "the API token"))
        });
        let team = table.parse("team", team);
        let max_body_size = table.parse("maxBodySize", size).unwrap_or(DEFAULT_MAX_BODY_SIZE);
        let max_file_size = table.parse("maxFileSize", size);
        let allow_hosts = table.take("allowHosts").as_ref().map(AllowHosts::read);
        let max_run_cost = table.parse("maxRunCostUsd", str::parse);
        let timeouts = Timeouts::default().overridden_by(&mut table);
        table.finish_advising(&COMPOSE_KEYS);

        let installs = &Installs::read(&location.state_dir, env, report);
        installs.notice_misplaced(&location.root, report);
        let context =
            ProjectContext { bundle, location, timeouts, idle_timeout, installs, env, report };
        let processes = processes.map(|value| processes::read(&value, &context));
        let (processes, mut graph) = (processes.unwrap_or_default(), Graph::default());
        processes.iter().for_each(|draft| _ = graph.add(&draft.node, report));
        let problems_before = report.problem_count();
        let mut modules = externals::read(externals.as_deref(), &mut graph, &context);
        let is_complete = report.problem_count() == problems_before;
        if is_complete {
            processes::check_scopes(&processes, &modules, report);
        }
        let core_after = choices.after.iter().map(|name| name.text.clone()).collect();
        let core = choices.resolve(&mut modules, &graph, is_complete, &context);
        if let Some((key, address)) = public_key.zip(public_listen)
            && let Some(module) = modules.iter().find(|module| calls_doors_from_afar(module))
        {
            let has_proxy = public_url.as_ref().is_some_and(|url| url.starts_with("https:"));
            let secret = format!("the secret with which `{}` calls its doors", module.name);
            key.check(refuse_clear_text(address.primary(), is_protected || has_proxy, &secret));
        }
        let lookup = ModuleLookup { modules: &modules, is_complete, env };
        let listens = listens.map(|value| listens::read(&value, &lookup)).unwrap_or_default();
        let groups = groups.map(|value| listens::read_groups(&value, &listens));
        Self {
            location: location.clone(),
            bundle,
            listen,
            public_listen,
            public_url,
            redirect_uri,
            tls,
            is_network_trusted,
            team,
            max_body_size,
            max_file_size: max_file_size.map_or(DEFAULT_MAX_FILE_SIZE, |size| size as u64),
            start_timeout: timeouts.start,
            max_run_cost,
            allow_hosts: allow_hosts.unwrap_or_default(),
            externals,
            secrets_file: installs.file.clone(),
            connections: installs.connections.clone(),
            key,
            core,
            listens,
            listen_groups: groups.unwrap_or_default(),
            env: env.clone(),
            core_after,
            process_places: processes::places(&processes),
            processes: processes.into_iter().filter_map(|draft| draft.spec).collect(),
            modules,
            deliveries,
            poll_every,
            resend_window,
            tracing: OtelVariables { env, root: &location.root, report, is_network_trusted }.read(),
            notices: Vec::new(),
        }
    }
}

fn refuse_clear_text(address: SocketAddr, is_protected: bool, secret: &str) -> Result<()> {
    ensure!(
        is_protected || address.ip().to_canonical().is_loopback(),
        "on {address}, {secret} would cross the network in the clear; set `tls`, or write \
         `trustedNetwork: true` if a proxy or a private network protects that address"
    );
    Ok(())
}

/// Whether a module that may be on another machine has a secret that opens its doors.
fn calls_doors_from_afar(module: &ModuleSpec) -> bool {
    let Source::Remote { address, .. } = &module.source else { return false };
    matches!(address.origin, Origin::Https(_)) && module.auth_field().is_some()
}

fn folder(value: &Value<'_>) -> Option<PathBuf> {
    let path = value.path()?;
    let refusal = format!("{} is not a folder; create it, or fix the path", quoted(value.text()?));
    value.check(if path.is_dir() { Ok(path) } else { Err(refusal) })
}

fn tls(table: &mut Table<'_>) -> Option<TlsFiles> {
    let mut file = |key, what| table.require(key, what)?.readable_file();
    let cert = file("cert", "the path of a PEM certificate chain");
    let key = file("key", "the path of a PEM private key");
    Some(TlsFiles { cert: cert?, key: key? })
}

fn listen(text: &str) -> Result<ListenAddress> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let address =
        port.map(ListenAddress::Localhost).or_else(|_| text.parse().map(ListenAddress::Exact));
    let forms = "a port, or an IP address and a port such as `127.0.0.1:4100`";
    address.map_err(|_| anyhow!("cannot listen on {}; write {forms}", quoted(text)))
}

fn public_listen(text: &str, private: ListenAddress) -> Result<ListenAddress> {
    let public = listen(text)?;
    let address = public.primary();
    ensure!(
        address != private.primary() || address.port() == 0,
        "is `listen` too; give it a port of its own"
    );
    Ok(public)
}

fn public_url(text: &str) -> Result<String> {
    const FORM: &str = "write an http:// or https:// URL with no query, as in `https://lf.example`";
    if !text.contains("://") || text.contains(['?', '#']) {
        bail!(FORM);
    }
    match text.parse()? {
        Address { origin: Origin::Unix(_), .. } => bail!(FORM),
        address => Ok(address.to_string().trim_end_matches('/').to_owned()),
    }
}

fn redirect_uri(text: &str) -> Result<String> {
    let is_url = |uri: http::Uri| uri.scheme().is_some() && uri.host().is_some();
    ensure!(
        text.parse().is_ok_and(is_url) && !text.contains('#'),
        "write a URL with no `#`, as in `http://localhost:8976/callback`"
    );
    Ok(text.to_owned())
}

fn team(text: &str) -> Result<String> {
    let invalid = |_| anyhow!("{} is not a UUID; leave `team` out to have one made", quoted(text));
    Ok(uuid::Uuid::try_parse(text).map_err(invalid)?.to_string())
}
