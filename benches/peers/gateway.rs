//! Calls through `lf`, nginx and HAProxy to the same module on a Unix socket.
//!
//! The call is `createRecord`, so `lf` checks the token, the params and the result. The module
//! answers with the params, so an answer is as large as its request.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::fixture::{self, Fixture, ProcessTree, Project};
use crate::load::{Load, Until, envelope};
use crate::report::{Contender, compare};

pub const ROUNDS: usize = 5;
pub const MEASURES: [&str; 3] = ["calls a second", "p50, µs", "its CPU a call, µs"];
const MODULES: [&str; 2] = ["m0", "m1"];
const WARM_UP: Until = Until::Elapsed(Duration::from_millis(300));
const TURN: Until = Until::Elapsed(Duration::from_secs(1));

pub fn small_calls(fixture: &Fixture) -> Result<()> {
    measure(fixture, "200-byte calls, 64 connections", &small_fields(), 64)
}

pub fn one_connection(fixture: &Fixture) -> Result<()> {
    // Without pinning, this would mostly measure how long an idle CPU takes to wake. Child
    // processes inherit the affinity.
    let (this, mut one) = (Pid::from_raw(0), CpuSet::new());
    let all = sched_getaffinity(this)?;
    one.set((0..CpuSet::count()).find(|&cpu| all.is_set(cpu) == Ok(true)).unwrap_or(0))?;
    sched_setaffinity(this, &one)?;
    measure(fixture, "200-byte calls, one connection, everything on one CPU", &small_fields(), 1)?;
    Ok(sched_setaffinity(this, &all)?)
}

pub fn large_calls(fixture: &Fixture) -> Result<()> {
    let text = format!(r#"{{"Notes":"{}"}}"#, "sixteen letters ".repeat(4000));
    measure(fixture, "64 KB calls of one text, 64 connections", &text, 64)?;
    let fields: Vec<_> =
        (0..2000).map(|n| format!(r#""Field {n:04}":"sixteen letters ""#)).collect();
    measure(
        fixture,
        "64 KB calls of 2,000 fields, 64 connections",
        &format!("{{{}}}", fields.join(",")),
        64,
    )
}

pub fn small_fields() -> String {
    r#"{"Name":"Vireo Robotics","Description":"Makes robots that count birds","Staff":42}"#.into()
}

/// A load that creates a record with `fields` in the module `m0`.
pub fn creates(port: u16, connections: usize, fields: &str) -> Load {
    let (request, answer) = creation(fields);
    Load::http(port, connections, "/v1/modules/m0", &request, answer)
}

/// The envelope that creates a record with `fields`, and its answer.
pub fn creation(fields: &str) -> (String, String) {
    let params = format!(r#"{{"recordType":"Company","fields":{fields}}}"#);
    let answer = format!(
        r#"{{"ok":true,"result":{{"adapterType":"bench","externalId":"1","data":{params}}}}}"#
    );
    (envelope("createRecord", &params), answer)
}

/// `lf` and its peers, each in front of the same two modules.
pub struct Proxies {
    /// Each proxy's name, processes and port.
    pub all: Vec<(&'static str, (ProcessTree, u16))>,
    _modules: Vec<ProcessTree>,
    _folders: (Project, TempDir),
}

impl Proxies {
    pub fn start(fixture: &Fixture) -> Result<Self> {
        let (project, folder) = (fixture.project(MODULES.len())?, fixture.folder()?);
        let start = |name| {
            let socket = folder.path().join(name);
            let mut command = fixture::command(&fixture.module, folder.path())?;
            let module = ProcessTree::start(command.arg(name).arg(&socket))?;
            fixture::eventually(|| Ok(socket.metadata()?)).map(|_| module)
        };
        let modules = MODULES.into_iter().map(start).collect::<Result<_>>()?;
        let mut all = vec![("lf", project.up()?)];
        if let Some(program) = fixture::find_peer("nginx", "apt-get install nginx-light") {
            all.push(("nginx", nginx(&program, folder.path())?));
        }
        if let Some(program) = fixture::find_peer("haproxy", "apt-get install haproxy") {
            all.push(("haproxy", haproxy(&program, folder.path())?));
        }
        all.iter().try_for_each(|(_, (_, port))| fixture::connect(*port).map(drop))?;
        Ok(Self { all, _modules: modules, _folders: (project, folder) })
    }
}

fn measure(fixture: &Fixture, title: &str, fields: &str, connections: usize) -> Result<()> {
    let proxies = Proxies::start(fixture)?;
    let mut contenders: Vec<Contender<3>> = Vec::new();
    for (name, (proxy, port)) in &proxies.all {
        contenders.push(contender(name, proxy, creates(*port, connections, fields)));
    }
    compare(title, MEASURES, ROUNDS, contenders)
}

pub fn contender<'a>(name: &'a str, proxy: &'a ProcessTree, load: Load) -> Contender<'a, 3> {
    let turn = move || {
        load.run(WARM_UP)?;
        let before = proxy.own_cpu();
        let measured = load.run(TURN)?;
        let cpu = (proxy.own_cpu() - before).as_secs_f64() * 1e6 / measured.count as f64;
        Ok([measured.per_second, measured.median_micros, cpu])
    };
    (name, Box::new(turn))
}

/// One worker, no access log, kept-alive connections both ways, and bodies that stay in memory.
fn nginx(program: &Path, folder: &Path) -> Result<(ProcessTree, u16)> {
    let (port, sockets) = (fixture::free_port()?, folder.display());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"));
    let config = format!(
        "daemon off; master_process off; pid nginx.pid;
        events {{ worker_connections 1024; }}
        http {{
            access_log off; keepalive_requests 100000000; {}
            client_body_buffer_size 128k; proxy_buffer_size 128k; proxy_buffers 4 128k;
            proxy_max_temp_file_size 0; proxy_http_version 1.1; proxy_set_header Connection \"\";
            upstream m0 {{ server unix:{sockets}/m0; keepalive 128; keepalive_requests 100000000; }}
            upstream m1 {{ server unix:{sockets}/m1; keepalive 128; keepalive_requests 100000000; }}
            server {{
                listen 127.0.0.1:{port};
                location /v1/modules/m0 {{ proxy_pass http://m0; }}
                location /v1/modules/m1 {{ proxy_pass http://m1; }}
            }}
        }}",
        temporary.concat()
    );
    fixture::write(&folder.join("nginx.conf"), &config)?;
    let mut command = fixture::command(program, folder)?;
    Ok((
        ProcessTree::start(command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder))?,
        port,
    ))
}

fn haproxy(program: &Path, folder: &Path) -> Result<(ProcessTree, u16)> {
    let (port, sockets) = (fixture::free_port()?, folder.display());
    let config = format!(
        "global\n nbthread 1\n maxconn 400\n tune.bufsize 131072
        listen gateway\n mode http\n bind 127.0.0.1:{port}\n http-reuse always
         timeout connect 5s\n timeout client 60s\n timeout server 60s
         use-server m1 if {{ path /v1/modules/m1 }}
         server m0 unix@{sockets}/m0\n server m1 unix@{sockets}/m1 weight 0\n"
    );
    fixture::write(&folder.join("haproxy.cfg"), &config)?;
    Ok((
        ProcessTree::start(fixture::command(program, folder)?.args(["-db", "-f", "haproxy.cfg"]))?,
        port,
    ))
}
