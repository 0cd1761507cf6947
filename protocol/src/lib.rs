//! Wire types and validation for Listen-Fire's adapter protocol 2.
