//! Amounts of money, which never pass through a float.

use std::fmt;
use std::str::FromStr;

const PLACES: usize = 6;
const MILLION: u64 = 1_000_000;

/// US dollars, held as microdollars.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dollars(pub u64);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("expected a number of dollars above zero with at most six decimals, such as `2.50`")]
pub struct InvalidDollars;

/// Reads a plain decimal above zero.
impl FromStr for Dollars {
    type Err = InvalidDollars;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = format!("{whole}{:0<PLACES$}", fraction.trim_end_matches('0'));
        let is_plain = digits.len() == whole.len() + PLACES
            && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse().ok().filter(|&amount| is_plain && amount > 0).map(Self).ok_or(InvalidDollars)
    }
}

/// Shows two decimals, or more if the amount needs them.
impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:0PLACES$}", self.0 % MILLION);
        write!(f, "${}.{:0<2}", self.0 / MILLION, fraction.trim_end_matches('0'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_read_and_shown_exactly() {
        for (text, microdollars, shown) in [
            ("5", 5_000_000, "$5.00"),
            (".5", 500_000, "$0.50"),
            ("0.000001", 1, "$0.000001"),
            ("1.00500000", 1_005_000, "$1.005"),
            ("18446744073709.551615", u64::MAX, "$18446744073709.551615"),
        ] {
            assert_eq!(text.parse(), Ok(Dollars(microdollars)));
            assert_eq!(Dollars(microdollars).to_string(), shown);
        }
        for text in ["", ".", "0", "-1", "+1", "$5", "1e3", "1.2.3", "0.0000001", "18446744073710"]
        {
            assert!(text.parse::<Dollars>().is_err(), "{text}");
        }
    }
}
