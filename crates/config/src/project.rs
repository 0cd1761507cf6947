//! `lf.yaml`, and the project that it heads.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lf_base::money::Dollars;
use lf_discovery::{Environment, Location};
use lf_http::tls::TlsFiles;
use lf_protocol::{Address, Origin};
use lf_yaml::{Document, Problems, Report, Table, Value, file, quoted};

use super::core::{Choices, Core};
use super::deliveries::Deliveries;
use super::installs::{Entry, Installs};
use super::key::KeySource;
use super::listens::{Known, Listen};
use super::module::{Context, ModuleSpec};
use super::timeouts::{Timeouts, above_zero};
use super::{AllowHosts, externals, listens};
use crate::Bundle;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_PORT: u16 = 4100;
const DEFAULT_MAX_BODY_SIZE: usize = 128 << 20;

/// Everything that a project's files say. Every path is absolute.
#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    /// Where it is.
    pub location: Location,
    /// The bundled modules that it may name.
    pub bundle: Bundle,
    /// The TCP address to serve on.
    pub listen: SocketAddr,
    /// A second one, which serves only what is safe to publish.
    pub public_listen: Option<SocketAddr>,
    /// How the outside reaches the doors: HTTP or HTTPS, with no query and no final slash.
    pub public_url: Option<String>,
    /// Present when `listen` serves HTTPS.
    pub tls: Option<TlsFiles>,
    /// A UUID, in lower case with hyphens.
    pub team: Option<String>,
    /// The largest request or answer, in bytes.
    pub max_body_size: usize,
    /// `startTimeout`, for what is no module.
    pub start_timeout: Duration,
    /// The cap on one run's spend.
    pub max_run_cost: Option<Dollars>,
    /// What a self-hosted connector's connection may name.
    pub allow_hosts: AllowHosts,
    /// The folder of modules, unless it is the default and does not exist.
    pub externals: Option<PathBuf>,
    /// Where the secrets are read from, whether or not it exists.
    pub secrets_file: PathBuf,
    /// The hand-written connections, by name.
    pub connections: BTreeMap<String, Entry>,
    /// Where the encryption key is.
    pub key: KeySource,
    /// What fills each slot.
    pub core: Core,
    /// Dependencies first, else by name.
    pub modules: Vec<Arc<ModuleSpec>>,
    /// By name.
    pub listens: BTreeMap<String, Arc<Listen>>,
    /// What holds for every listen's receipts.
    pub deliveries: Deliveries,
    /// Lines to show the user, about things that do not stop the project.
    pub notices: Vec<String>,
}

impl Project {
    /// Reads the project, or says everything that is wrong with it.
    pub fn load(location: &Location, bundle: Bundle) -> Result<Self, Problems> {
        let (project, problems) = Self::inspect(location, bundle);
        if problems.is_empty() { Ok(project) } else { Err(problems) }
    }

    /// Reads as much as can be read, along with every problem. A project that came with problems
    /// is for further checks only: defaults stand in for its bad values, and modules may be missing.
    pub fn inspect(location: &Location, bundle: Bundle) -> (Self, Problems) {
        Self::inspect_in(location, bundle, &Environment::of_process())
    }

    pub(super) fn inspect_in(
        location: &Location,
        bundle: Bundle,
        env: &Environment,
    ) -> (Self, Problems) {
        let report = Report::default();
        let mut project = Self {
            location: location.clone(),
            bundle,
            listen: (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(),
            public_listen: None,
            public_url: None,
            tls: None,
            team: None,
            max_body_size: DEFAULT_MAX_BODY_SIZE,
            start_timeout: Duration::ZERO,
            max_run_cost: None,
            allow_hosts: AllowHosts::default(),
            externals: None,
            secrets_file: PathBuf::new(),
            connections: BTreeMap::new(),
            key: KeySource::Default(None),
            core: Core::new(),
            modules: Vec::new(),
            listens: BTreeMap::new(),
            deliveries: Deliveries::default(),
            notices: Vec::new(),
        };
        let default_folder = location.root.join("externals");
        let default_folder = Some(default_folder).filter(|folder| file::is_present(folder));
        let document = Document::read(&location.file, &report);
        let mut table = document.table();
        let choices = Choices::take(table.as_mut());
        let listens = table.as_mut().and_then(|it| it.take("listens"));
        project.key =
            KeySource::find(table.as_mut().and_then(|it| it.take("keyFile")?.path()), env);
        let idle_timeout =
            table.as_mut().and_then(|it| it.take("moduleIdleTimeout")?.parse(above_zero));
        let idle_timeout = idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT);
        let (folder, timeouts) = match table {
            Some(mut table) => {
                let folder = table.take("externals").map_or(default_folder, |it| folder(&it));
                project.read_keys(&mut table);
                let timeouts = Timeouts::default().overridden_by(&mut table);
                table.finish();
                (folder, timeouts)
            }
            None => {
                let folder = document.salvage("externals").map(|path| location.root.join(path));
                (folder.or(default_folder), Timeouts::default())
            }
        };
        project.start_timeout = timeouts.start;
        let state_dir = &location.state_dir;
        let installs = &Installs::read(state_dir, env, &report);
        let context =
            Context { bundle, state_dir, timeouts, idle_timeout, installs, env, report: &report };
        let problems_before = report.problem_count();
        project.modules =
            folder.as_ref().map(|it| externals::read(it, &context)).unwrap_or_default();
        (project.externals, project.secrets_file) = (folder, installs.file.clone());
        project.connections = installs.connections.clone();
        let is_complete = report.problem_count() == problems_before;
        project.core = choices.resolve(&mut project.modules, is_complete, location, &context);
        let known = Known { modules: &project.modules, is_complete };
        project.listens = listens.map(|it| listens::read(&it, &known)).unwrap_or_default();
        let (problems, notices) = report.finish(&location.file);
        (Self { notices, ..project }, problems)
    }

    fn read_keys(&mut self, table: &mut Table<'_>) {
        // `Location` has read this one already, but reports nothing.
        table.take("stateDir").and_then(|it| it.path());
        self.listen = table.take("listen").and_then(|it| it.parse(listen)).unwrap_or(self.listen);
        self.public_listen = table
            .take("publicListen")
            .and_then(|it| it.parse(|text| public_listen(text, self.listen)));
        self.public_url = table.take("publicUrl").and_then(|it| it.parse(public_url));
        self.deliveries =
            table.take("deliveries").and_then(|it| Deliveries::read(&it)).unwrap_or_default();
        self.tls = table.take("tls").and_then(|it| tls(&it));
        self.team = table.take("team").and_then(|it| it.parse(team));
        self.max_body_size =
            table.take("maxBodySize").and_then(|it| it.parse(size)).unwrap_or(self.max_body_size);
        self.allow_hosts =
            table.take("allowHosts").map(|it| AllowHosts::read(&it)).unwrap_or_default();
        self.max_run_cost = table.take("maxRunCostUsd").and_then(|it| it.parse(str::parse));
    }
}

fn folder(value: &Value<'_>) -> Option<PathBuf> {
    let path = value.path()?;
    if !path.is_dir() {
        value.refuse(format!(
            "{} is not a folder; create it, or fix the path",
            quoted(value.text()?)
        ));
        return None;
    }
    Some(path)
}

fn tls(value: &Value<'_>) -> Option<TlsFiles> {
    let mut table = value.table()?;
    let mut file = |key, what| table.require(key, what)?.readable_file();
    let cert = file("cert", "the path of a PEM certificate chain");
    let key = file("key", "the path of a PEM private key");
    table.finish();
    Some(TlsFiles { cert: cert?, key: key? })
}

fn listen(text: &str) -> Result<SocketAddr, String> {
    match text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().map_err(|_| {
            let forms = "a port, or an IP address and a port such as `127.0.0.1:4100`";
            format!("cannot listen on {}; write {forms}", quoted(text))
        }),
    }
}

fn public_listen(text: &str, private: SocketAddr) -> Result<SocketAddr, String> {
    match listen(text)? {
        public if public == private && public.port() != 0 => {
            Err("is `listen` too; give it a port of its own".into())
        }
        public => Ok(public),
    }
}

fn public_url(text: &str) -> Result<String, String> {
    const FORM: &str = "write an http:// or https:// URL with no query, as in `https://lf.example`";
    if !text.contains("://") || text.contains(['?', '#']) {
        return Err(FORM.into());
    }
    match text.parse::<Address>().map_err(|error| error.to_string())? {
        Address { origin: Origin::Unix(_), .. } => Err(FORM.into()),
        address => Ok(address.to_string().trim_end_matches('/').to_owned()),
    }
}

fn team(text: &str) -> Result<String, String> {
    uuid::Uuid::try_parse(text)
        .map(|uuid| uuid.to_string())
        .map_err(|_| format!("{} is not a UUID; leave `team` out to have one made", quoted(text)))
}

pub(super) fn size(text: &str) -> Result<usize, String> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit: Option<u64> = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "kib" => Some(1 << 10),
        "mib" => Some(1 << 20),
        "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = number.trim_end().parse::<f64>().ok().zip(unit).map(|(n, unit)| n * unit as f64);
    match bytes {
        Some(bytes) if (1.0..isize::MAX as f64).contains(&bytes) => Ok(bytes.round() as usize),
        _ => Err(format!(
            "{} is not a usable size; write a number of bytes above zero, `512MiB` or `1GB`",
            quoted(text)
        )),
    }
}
