//! Calls with a credential and a limit, among 1,000 stored connections, beside plain calls.

use std::net::TcpStream;
use std::rc::Rc;

use anyhow::{Result, ensure};

use crate::fixture::{self, Fixture};
use crate::gateway::{MEASURES, ROUNDS, contender, creates, creation, small_fields};
use crate::load::{Expected, Load, exchange, post, put};
use crate::report::compare;

const CONNECTIONS: u64 = 1000;
pub const CREDENTIALS: &str = r#"[{"name":"key","kind":"static","fields":[{"name":"token"}]}]"#;
/// Counted for each call, and never reached.
const LIMITS: &str = r#"[{"scope":"credential","calls":1000000,"per":"1s"}]"#;

pub fn calls(fixture: &Fixture) -> Result<()> {
    let (project, program) = (fixture.project(1)?, fixture.module.display());
    let env = format!("{{CREDENTIALS: '{CREDENTIALS}', LIMITS: '{LIMITS}'}}");
    project.add("keyed", &format!("command: [{program}, keyed]\nenv: {env}"))?;
    let (lf, port) = project.up()?;
    let mut stream = fixture::connect(port)?;
    for number in 0..CONNECTIONS {
        add_connection(&mut stream, number)?;
    }

    let (request, answer) = creation(&small_fields());
    let by_default = Load::http(port, 64, "/v1/modules/keyed", &request, answer.clone());
    let as_each = |number| post(&format!("/v1/modules/keyed?using=c{number}"), &request);
    let all = Vec::from_iter((0..CONNECTIONS).map(as_each));
    let requests = Rc::new(move |number, out: &mut Vec<u8>| {
        all[(number % CONNECTIONS) as usize].as_bytes().clone_into(out);
    });
    let by_name = Load { port, connections: 64, requests, expected: Expected::Http(answer).into() };
    for (title, load) in
        [("the default connection", by_default), ("each connection in turn", by_name)]
    {
        let plain = creates(port, 64, &small_fields());
        let contenders =
            vec![contender("credential and limit", &lf, load), contender("plain", &lf, plain)];
        compare(&format!("200-byte calls as {title}, of 1,000"), MEASURES, ROUNDS, contenders)?;
    }
    Ok(())
}

/// Stores the connection `c<number>` of the module `keyed`. The first is the default.
pub fn add_connection(stream: &mut TcpStream, number: u64) -> Result<()> {
    let (default, fields) = (number == 0, format!(r#"{{"token":"token-{number:034}"}}"#));
    let new = format!(r#"{{"module":"keyed","default":{default},"fields":{fields}}}"#);
    let answer = exchange(stream, &put(&format!("/v1/credentials/c{number}"), &new))?;
    ensure!(answer.contains("keyed"), "cannot store a connection");
    Ok(())
}
