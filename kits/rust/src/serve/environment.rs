//! What a host tells the module that it starts.

use std::env;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::StartError;

pub(super) struct Environment {
    pub address: Address,
    pub token: Option<Vec<u8>>,
    pub exit_with_parent: bool,
}

pub(super) enum Address {
    Socket(PathBuf),
    Port(u16),
}

impl Environment {
    pub fn read() -> Result<Self, StartError> {
        let token = env::var_os("MODULE_TOKEN").map(OsStringExt::into_vec);
        // Usually `MODULE_TOKEN=$MISSPELLED`, whose author did not mean to let everyone in.
        if token.as_ref().is_some_and(Vec::is_empty) {
            return Err(StartError::EmptyToken);
        }
        let exit_with_parent = env::var_os("LF_EXIT_WITH_PARENT").is_some_and(|flag| flag == "1");
        Ok(Self { address: address()?, token, exit_with_parent })
    }
}

fn address() -> Result<Address, StartError> {
    let given = |name| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(path) = given("MODULE_SOCKET") {
        return Ok(Address::Socket(path.into()));
    }
    let Some(port) = given("PORT") else { return Ok(Address::Port(0)) };
    port.to_string_lossy().parse().map(Address::Port).map_err(|_| StartError::Port(port))
}
