//! What a host tells the module that it starts.

use std::env;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::StartError;

pub(super) enum Address {
    Socket(PathBuf),
    Port(u16),
}

pub(super) fn token() -> Result<Option<Vec<u8>>, StartError> {
    match env::var_os("MODULE_TOKEN") {
        // Usually `MODULE_TOKEN=$MISSPELLED`, whose author did not mean to let everyone in.
        Some(token) if token.is_empty() => Err(StartError::EmptyToken),
        token => Ok(token.map(OsStringExt::into_vec)),
    }
}

pub(super) fn address() -> Result<Address, StartError> {
    let given = |name| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(path) = given("MODULE_SOCKET") {
        return Ok(Address::Socket(path.into()));
    }
    let Some(port) = given("PORT") else { return Ok(Address::Port(0)) };
    port.to_string_lossy().parse().map(Address::Port).map_err(|_| StartError::Port(port))
}
