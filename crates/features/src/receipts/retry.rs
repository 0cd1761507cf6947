//! What becomes of a receipt after an attempt to deliver it. Free of I/O.

use std::time::Duration;

use lf_protocol::slots::queue::Fate;

use crate::queues::Outcome;

const MAX_ERROR_LENGTH: usize = 1000;

/// The empty note clears the error of an earlier attempt.
pub fn after_success() -> Outcome {
    Outcome { fate: Fate::Done, note: Some(String::new()) }
}

/// `jitter` is in `0..1`. It spreads out the retries of receipts that failed together.
pub fn after_failure(delays: &[Duration], attempts: u32, error: &str, jitter: f64) -> Outcome {
    let note = Some(error[..error.floor_char_boundary(MAX_ERROR_LENGTH)].to_owned());
    match delays.get(attempts.saturating_sub(1) as usize) {
        Some(delay) => Outcome::wait(delay.mul_f64(1.0 + 0.1 * jitter), note),
        None => Outcome { fate: Fate::Dead, note },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_delay_is_used_once_and_then_the_receipt_is_dead() {
        let delays = [Duration::from_secs(2), Duration::from_secs(10)];
        let fate = |attempts, jitter| after_failure(&delays, attempts, "no", jitter).fate;
        assert_eq!(fate(1, 0.0), Fate::Wait { ms: 2000, key: None });
        assert_eq!(fate(2, 0.5), Fate::Wait { ms: 10_500, key: None });
        assert_eq!(fate(3, 0.0), Fate::Dead);
    }
}
