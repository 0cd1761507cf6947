//! Small calls through this `lf` and through the one at `LF_BENCH_BASELINE`, to show what a change costs.
//!
//! A change of a few per cent is smaller than the machine's drift, and than the difference between
//! two starts of one binary. So the hosts take short turns, and are started anew for each sample.

use std::ffi::OsStr;
use std::time::Duration;

use anyhow::Result;

use crate::fixture::Fixture;
use crate::gateway::{creates, small_fields};
use crate::load::Until;

const SAMPLES: usize = 40;
/// Student's t for 95% confidence in the mean of that many samples.
const T_95: f64 = 2.02;
/// In this order, a steady drift affects both hosts alike.
const TURNS: [usize; 8] = [0, 1, 1, 0, 1, 0, 0, 1];
const TURN: Until = Until::Elapsed(Duration::from_millis(200));

pub fn small_calls(fixture: &Fixture) -> Result<()> {
    let Some(baseline) = std::env::var_os("LF_BENCH_BASELINE") else { return Ok(()) };
    let mut samples = Vec::new();
    for _ in 0..SAMPLES {
        samples.push(sample(fixture, &baseline)?);
    }
    println!("\n200-byte calls, 64 connections: this lf ÷ the baseline, with 95% confidence\n");
    for (column, measure) in ["calls a second", "its CPU a call"].into_iter().enumerate() {
        let count = SAMPLES as f64;
        let logs: Vec<_> = samples.iter().map(|ratios| ratios[column].ln()).collect();
        let mean = logs.iter().sum::<f64>() / count;
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let margin = T_95 * (variance / count).sqrt();
        let [least, middle, most] = [mean - margin, mean, mean + margin].map(f64::exp);
        println!("{measure}: {middle:.3} ({least:.3} to {most:.3})");
    }
    Ok(())
}

/// The ratios of calls a second and of CPU time a call, for one start of each host.
fn sample(fixture: &Fixture, baseline: &OsStr) -> Result<[f64; 2]> {
    let projects = [fixture.project(1)?, fixture.project(1)?];
    let hosts = [projects[0].up()?, projects[1].up_with(baseline)?];
    let loads = hosts.each_ref().map(|(_, port)| creates(*port, 64, &small_fields()));
    loads.iter().try_for_each(|load| load.run(TURN).map(drop))?;
    let (mut rates, mut cpu) = ([0.0; 2], [0.0; 2]);
    for side in TURNS {
        let (host, _) = &hosts[side];
        let before = host.own_cpu();
        let measured = loads[side].run(TURN)?;
        rates[side] += measured.per_second;
        cpu[side] += (host.own_cpu() - before).as_secs_f64() / measured.count as f64;
    }
    Ok([rates, cpu].map(|[this, baseline]| this / baseline))
}
