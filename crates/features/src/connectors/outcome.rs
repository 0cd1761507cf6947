//! What the end of an attempt means, and whether another follows. Free of I/O.

use std::time::Duration;

use lf_api::actions::ErrorClass;
use lf_api::catalog::{Effects, Idempotency};
use lf_config::Retry;

/// How an attempt failed to succeed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// It was not sent, or its credential was turned away. It may be that waiting helps.
    Undispatched { may_pass: bool },
    /// It was sent, and no answer came that could be read.
    Unacknowledged,
    /// The module answered with a code of this class. One that the manifest does not cover is `Unknown`.
    Answered(ErrorClass),
    /// The module said that it succeeded, with a result that breaks its declaration.
    InvalidOutput,
}

/// The attempt's own class. `Unknown` is an ambiguity, and the other two are definite failures.
pub fn classify(effects: Effects, mishap: Mishap) -> ErrorClass {
    use ErrorClass::{Fatal, Retryable, Unknown};
    match (mishap, effects) {
        (Mishap::Undispatched { may_pass: true } | Mishap::Answered(Retryable), _) => Retryable,
        (Mishap::Undispatched { may_pass: false } | Mishap::Answered(Fatal), _) => Fatal,
        (Mishap::InvalidOutput, _) => Fatal,
        (Mishap::Unacknowledged | Mishap::Answered(Unknown), Effects::Read) => Retryable,
        (Mishap::Unacknowledged | Mishap::Answered(Unknown), Effects::Write) => Unknown,
    }
}

/// How long to wait before the next attempt, if there is to be one after `made` of them.
pub fn reissue(
    idempotency: Idempotency,
    retry: Retry,
    made: u32,
    class: ErrorClass,
) -> Option<Duration> {
    let is_safe = match (class, idempotency) {
        (ErrorClass::Retryable, _) => true,
        (ErrorClass::Unknown, Idempotency::Inherent | Idempotency::Keyed) => true,
        (ErrorClass::Unknown, Idempotency::None) | (ErrorClass::Fatal, _) => false,
    };
    (is_safe && made < retry.attempts).then(|| retry.backoff.delay(made))
}

/// Whether an earlier attempt's ambiguity is still the action's outcome, after one that ended so.
///
/// That a later attempt took no effect says nothing of the earlier one. Only word of success does.
pub fn leaves_doubt(mishap: Mishap) -> bool {
    mishap != Mishap::InvalidOutput
}

#[cfg(test)]
mod tests {
    use ErrorClass::{Fatal, Retryable, Unknown};
    use Mishap::{Answered, InvalidOutput, Unacknowledged, Undispatched};
    use lf_base::Backoff;

    use super::*;

    const NO_PAUSE: Backoff = Backoff::new(Duration::ZERO, Duration::ZERO);
    const TWICE: Retry = Retry { attempts: 2, backoff: NO_PAUSE };

    #[test]
    fn every_combination_of_dispatch_class_effects_and_idempotency() {
        // Each cell has the class, and whether it is sent again.
        #[rustfmt::skip]
        let table = [
            //                                  read               write: inherent    keyed              none
            (Undispatched { may_pass: true },  [(Retryable, true), (Retryable, true), (Retryable, true), (Retryable, true)]),
            (Undispatched { may_pass: false }, [(Fatal, false),    (Fatal, false),    (Fatal, false),    (Fatal, false)]),
            (Unacknowledged,                   [(Retryable, true), (Unknown, true),   (Unknown, true),   (Unknown, false)]),
            (Answered(Retryable),              [(Retryable, true), (Retryable, true), (Retryable, true), (Retryable, true)]),
            (Answered(Fatal),                  [(Fatal, false),    (Fatal, false),    (Fatal, false),    (Fatal, false)]),
            (Answered(Unknown),                [(Retryable, true), (Unknown, true),   (Unknown, true),   (Unknown, false)]),
            (InvalidOutput,                    [(Fatal, false),    (Fatal, false),    (Fatal, false),    (Fatal, false)]),
        ];
        // A manifest whose read is not inherent is refused.
        let actions = [
            (Effects::Read, Idempotency::Inherent),
            (Effects::Write, Idempotency::Inherent),
            (Effects::Write, Idempotency::Keyed),
            (Effects::Write, Idempotency::None),
        ];
        for (mishap, row) in table {
            for ((effects, idempotency), expected) in actions.into_iter().zip(row) {
                let class = classify(effects, mishap);
                let is_reissued = reissue(idempotency, TWICE, 1, class).is_some();
                assert_eq!(
                    (class, is_reissued),
                    expected,
                    "{mishap:?} {effects:?} {idempotency:?}"
                );
                assert_eq!(reissue(idempotency, TWICE, 2, class), None);
            }
        }
    }

    #[test]
    fn pauses_follow_the_policy() {
        let seconds = Duration::from_secs;
        let pauses = |backoff| {
            let retry = Retry { attempts: 100, backoff };
            [1, 2, 3, 4, 99]
                .map(|made| reissue(Idempotency::None, retry, made, Retryable).unwrap().as_secs())
        };
        assert_eq!(pauses(NO_PAUSE), [0; 5]);
        assert_eq!(pauses(Backoff::new(seconds(3), seconds(3))), [3; 5]);
        assert_eq!(pauses(Backoff::new(seconds(1), seconds(5))), [1, 2, 4, 5, 5]);
    }
}
