//! Cron lines, where the zone's clocks change and where the machine's clock steps.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{desk, publishing, shop};
use crate::clock::{falsify_clock, set_clock};
use crate::harness::{Host, Project, assert_mentions, eventually};
use crate::outbound::listed;
use crate::outbound::peers::Shop;

/// The listen `line` has the line under test, and `beat` ticks every second.
fn scheduling(shop: &Shop, line: &str, zone: &str) -> Project {
    let listens = format!(
        "listens:\n  line: {{module: shop, trigger: digest, config: {{cron: '{line}', timezone: {zone}}}}}\n  \
         beat: {{module: shop, trigger: digest, config: {{cron: '* * * * * *'}}}}"
    );
    publishing(shop, &desk(""), &listens)
}

fn ticks(host: &Host, listen: &str) -> Vec<Timestamp> {
    let receipts = listed(host, &format!("listen={listen}&limit=1000"));
    let time =
        |receipt: &serde_json::Value| receipt["event"]["payload"]["at"].as_str().unwrap().parse();
    receipts.iter().map(|receipt| time(receipt).unwrap()).collect()
}

fn let_beat(host: &Host) {
    let enough = ticks(host, "beat").len() + 2;
    eventually("`beat` ticks", || ticks(host, "beat").len() >= enough);
}

/// Starts a host at each of the `times` of `day`, in UTC, and gives the times of the line's ticks.
fn ticks_at(line: &str, zone: &str, day: &str, times: &[&str]) -> Vec<String> {
    let shop = shop();
    let project = falsify_clock(scheduling(&shop, line, zone));
    let mut seen = Vec::new();
    for time in times {
        let time: Timestamp = format!("{day}T{time}:00Z").parse().unwrap();
        set_clock(&project, time.duration_since(Timestamp::now()));
        let host = project.up();
        let_beat(&host);
        seen = ticks(&host, "line");
        host.process.signal(nix::sys::signal::Signal::SIGTERM);
        host.process.wait().exits(0);
    }
    seen.iter().map(|tick| tick.strftime("%H:%M").to_string()).collect()
}

#[test]
#[ignore = "needs libfaketime"]
fn a_time_that_the_clocks_skip_comes_once_when_they_change() {
    let berlin = |line| ticks_at(line, "Europe/Berlin", "2031-03-30", &["00:50", "01:05", "01:50"]);
    assert_eq!(berlin("30 2 * * *"), ["01:00"]);
    assert_eq!(berlin("*/20 2 * * *"), ["01:00"]);
    let half_hour =
        ticks_at("15 2 * * *", "Australia/Lord_Howe", "2031-10-04", &["15:20", "15:50"]);
    assert_eq!(half_hour, ["15:30"]);
    let midnight = ticks_at("0 0 * * 0", "America/Havana", "2031-03-09", &["04:50", "05:10"]);
    assert_eq!(midnight, ["05:00"]);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_time_that_the_clocks_repeat_comes_once() {
    let berlin =
        |line| ticks_at(line, "Europe/Berlin", "2031-10-26", &["00:10", "00:40", "01:10", "01:40"]);
    assert_eq!(berlin("30 2 * * *"), ["00:30"]);
    assert_eq!(berlin("30 */2 * * *"), ["00:30"]);
    let times = ["14:40", "14:50", "15:20"];
    assert_eq!(ticks_at("45 1 * * *", "Australia/Lord_Howe", "2031-04-05", &times), ["14:45"]);
    let times = ["04:10", "04:40", "05:40"];
    assert_eq!(ticks_at("30 0 * * *", "America/Havana", "2031-11-02", &times), ["04:30"]);
}

#[test]
#[ignore = "needs libfaketime"]
fn an_hourly_line_keeps_its_rhythm_while_the_clocks_change() {
    for day in ["2031-03-30", "2031-10-26"] {
        let ticks =
            ticks_at("30 * * * *", "Europe/Berlin", day, &["00:10", "00:40", "01:40", "02:40"]);
        assert_eq!(ticks, ["00:30", "01:30", "02:30"], "{day}");
    }
}

#[test]
#[ignore = "needs libfaketime"]
fn ticks_go_on_after_the_clock_has_jumped_or_been_set_back() {
    let shop = shop();
    let project = falsify_clock(scheduling(&shop, "0 0 29 2 *", "UTC"));
    let host = project.up();
    for hours in [0, 24 * 365, 0, -1] {
        let offset = SignedDuration::from_hours(hours);
        set_clock(&project, offset);
        let_beat(&host);
        let error = ticks(&host, "beat").pop().unwrap().duration_since(Timestamp::now()) - offset;
        assert!(error.abs() < SignedDuration::from_mins(5), "{hours}: {error}");
    }
}

#[test]
fn a_line_that_can_never_fire_fails_the_check() {
    let shop = shop();
    for (line, flaw) in [
        ("0 0 30 2 *", "can never fire"),
        ("0 0 31 4,6 *", "can never fire"),
        ("0 0 0 1 1 * 2020", "names a year"),
    ] {
        let checked = scheduling(&shop, line, "UTC").lf("check");
        assert_mentions(checked.exits(2).stderr, &["lf.yaml:3", flaw]);
    }

    let shop = Shop::new(json!({"listenConfig": [{"key": "when", "format": "cron"}]}));
    let project = shop.project("listens: {line: {module: shop, config: {when: '0 0 30 2 *'}}}");
    assert_mentions(&project.up().status()["listens"][0]["error"], &["can never fire"]);
}
