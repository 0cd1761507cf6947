//! What created listens cost, each on a connection of its own.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::credentials::{CREDENTIALS, add_connection};
use crate::fixture::{self, Fixture};
use crate::load::{exchange, put};
use crate::report::{Contender, compare};

const IDLE: Duration = Duration::from_secs(20);
/// The time of a creation is that of the last this many.
const SAMPLE: u64 = 100;

pub fn created(fixture: &Fixture) -> Result<()> {
    let contender =
        |name, count| -> Contender<4> { (name, Box::new(move || turn(fixture, count))) };
    let measures =
        ["one more customer, ms", "start, ms", "idle CPU, ms a minute", "idle memory, MiB"];
    let contenders = vec![contender("10,000", 10_000), contender("100", SAMPLE)];
    compare("Created listens", measures, 1, contenders)
}

fn turn(fixture: &Fixture, count: u64) -> Result<[f64; 4]> {
    let (project, program) = (fixture.project(0)?, fixture.module.display());
    let env = format!("{{CREDENTIALS: '{CREDENTIALS}'}}");
    project.add("keyed", &format!("command: [{program}, keyed]\nenv: {env}"))?;
    let (lf, port) = project.up()?;
    let (mut stream, mut sample_began) = (fixture::connect(port)?, Instant::now());
    for number in 0..count {
        if number == count - SAMPLE {
            sample_began = Instant::now();
        }
        add_connection(&mut stream, number)?;
        let listen = format!(r#"{{"module":"keyed","using":"c{number}"}}"#);
        let answer = exchange(&mut stream, &put(&format!("/v1/listens/l{number}"), &listen))?;
        ensure!(answer.contains("createdAt"), "cannot create a listen: {answer}");
    }
    let creation = sample_began.elapsed().div_f64(SAMPLE as f64);
    drop((stream, lf));

    let began = Instant::now();
    let (lf, _) = project.up()?;
    let (start, before) = (began.elapsed(), lf.own_cpu());
    thread::sleep(IDLE);
    let idle = (lf.own_cpu() - before).mul_f64(60.0 / IDLE.as_secs_f64());
    let [creation, start, idle] = [creation, start, idle].map(|time| time.as_secs_f64() * 1000.0);
    Ok([creation, start, idle, lf.own_memory()])
}
