//! What a failed attempt means, and whether another follows. Free of I/O.

use std::time::Duration;

use lf_api::actions::ErrorClass;
use lf_api::catalog::{Effects, Idempotency};
use lf_config::Retry;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// The call was not sent, or its credential was refused.
    Undispatched { is_transient: bool },
    /// The call was sent, and no readable answer came.
    Unacknowledged,
    /// The module answered with a code of this class. An undeclared code is `Unknown`.
    Answered(ErrorClass),
    /// The module said that it succeeded, with a result that breaks its declaration.
    InvalidOutput,
}

/// The attempt's own class. `Unknown` is an ambiguity, and the other two are definite failures.
pub fn classify(effects: Effects, failure: Failure) -> ErrorClass {
    use ErrorClass::{Fatal, Retryable, Unknown};
    match failure {
        Failure::Undispatched { is_transient: true } | Failure::Answered(Retryable) => Retryable,
        Failure::Undispatched { is_transient: false } | Failure::Answered(Fatal) => Fatal,
        Failure::InvalidOutput => Fatal,
        Failure::Unacknowledged | Failure::Answered(Unknown) if effects == Effects::Read => {
            Retryable
        }
        Failure::Unacknowledged | Failure::Answered(Unknown) => Unknown,
    }
}

/// How long to wait before the next attempt, or `None` if there is to be no other.
pub fn retry_delay(
    idempotency: Idempotency,
    retry: Retry,
    attempts: u32,
    class: ErrorClass,
) -> Option<Duration> {
    let is_idempotent = idempotency != Idempotency::None;
    let is_safe = class == ErrorClass::Retryable || (class == ErrorClass::Unknown && is_idempotent);
    (is_safe && attempts < retry.attempts).then(|| retry.backoff.delay(attempts))
}

#[cfg(test)]
mod tests {
    use ErrorClass::{Fatal, Retryable, Unknown};
    use Failure::{Answered, InvalidOutput, Unacknowledged, Undispatched};
    use lf_base::Backoff;

    use super::*;

    const NO_DELAY: Backoff = Backoff::new(Duration::ZERO, Duration::ZERO);
    const TWICE: Retry = Retry { attempts: 2, backoff: NO_DELAY };

    #[test]
    fn every_combination_of_dispatch_class_effects_and_idempotency() {
        // Each cell has the class, and whether it is sent again.
        #[rustfmt::skip]
        let table = [
            //                                      read               write: inherent    keyed              none
            (Undispatched { is_transient: true },  [(Retryable, true), (Retryable, true), (Retryable, true), (Retryable, true)]),
            (Undispatched { is_transient: false }, [(Fatal, false),    (Fatal, false),    (Fatal, false),    (Fatal, false)]),
            (Unacknowledged,                       [(Retryable, true), (Unknown, true),   (Unknown, true),   (Unknown, false)]),
            (Answered(Retryable),                  [(Retryable, true), (Retryable, true), (Retryable, true), (Retryable, true)]),
            (Answered(Fatal),                      [(Fatal, false),    (Fatal, false),    (Fatal, false),    (Fatal, false)]),
            (Answered(Unknown),                    [(Retryable, true), (Unknown, true),   (Unknown, true),   (Unknown, false)]),
            (InvalidOutput,                        [(Fatal, false),    (Fatal, false),    (Fatal, false),    (Fatal, false)]),
        ];
        // A manifest whose read is not inherent is refused.
        let actions = [
            (Effects::Read, Idempotency::Inherent),
            (Effects::Write, Idempotency::Inherent),
            (Effects::Write, Idempotency::Keyed),
            (Effects::Write, Idempotency::None),
        ];
        for (failure, row) in table {
            for ((effects, idempotency), expected) in actions.into_iter().zip(row) {
                let class = classify(effects, failure);
                let is_retried = retry_delay(idempotency, TWICE, 1, class).is_some();
                assert_eq!(
                    (class, is_retried),
                    expected,
                    "{failure:?} {effects:?} {idempotency:?}"
                );
                assert_eq!(retry_delay(idempotency, TWICE, 2, class), None);
            }
        }
    }

    #[test]
    fn delays_follow_the_policy() {
        let seconds = Duration::from_secs;
        let delays = |backoff| {
            let retry = Retry { attempts: 100, backoff };
            [1, 2, 3, 4, 99].map(|attempts| {
                retry_delay(Idempotency::None, retry, attempts, Retryable).unwrap().as_secs()
            })
        };
        assert_eq!(delays(NO_DELAY), [0; 5]);
        assert_eq!(delays(Backoff::new(seconds(3), seconds(3))), [3; 5]);
        assert_eq!(delays(Backoff::new(seconds(1), seconds(5))), [1, 2, 4, 5, 5]);
    }
}
