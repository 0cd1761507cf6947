use std::time::Duration;

use lf_protocol::{Kind, Slot, check_module_name, display_duration, parse_duration};

#[test]
fn module_names_are_slugs_that_are_not_reserved() {
    assert_eq!(check_module_name("acme_crm2"), Ok(()));
    for name in ["", "Acme", "2go", "_a", "a-b", "é", "a\n\x1b[2J", "ask", "callback"] {
        assert!(!check_module_name(name).expect_err(name).to_string().contains(char::is_control));
    }
}

#[test]
fn kinds_and_slots_print_their_wire_names() {
    assert_eq!(format!("{} {:<10}|", Kind::Core, Slot::LoopGuard), "core loopGuard |");
}

#[test]
fn durations_read_and_print() {
    for (text, millis, printed) in [
        ("0", 0, "0s"),
        ("0.1", 100, "100ms"),
        ("500ms", 500, "500ms"),
        ("1.5s", 1_500, "1.5s"),
        (" 10 s", 10_000, "10s"),
        ("60", 60_000, "1m"),
        ("1.5m", 90_000, "90s"),
        ("1h", 3_600_000, "1h"),
        ("3650d", 315_360_000_000, "3650d"),
    ] {
        assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        assert_eq!(display_duration(Duration::from_millis(millis)).to_string(), printed);
    }
}

#[test]
fn a_bad_duration_says_why() {
    for (reason, texts) in [
        ("is not a duration", &["", "s", "ten", "1w", "1h30m", "NaN", "inf", "1e999"][..]),
        ("is negative", &["-1", "-5ms"]),
        ("is too long", &["3651d", "1e308d"]),
    ] {
        for text in texts {
            assert!(parse_duration(text).unwrap_err().to_string().contains(reason), "{text}");
        }
    }
}
