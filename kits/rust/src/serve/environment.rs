//! What a host tells the module that it starts.

use std::path::PathBuf;
use std::{env, io};

use lf_base::Secret;

use crate::StartError;

pub(super) struct Environment {
    pub address: Address,
    pub token: Option<Secret>,
    pub exit_with_parent: bool,
}

pub(super) enum Address {
    Socket(PathBuf),
    Port(u16),
}

impl Environment {
    pub fn read() -> Result<Self, StartError> {
        let exit_with_parent = env::var_os("LF_EXIT_WITH_PARENT").is_some_and(|flag| flag == "1");
        Ok(Self { token: token()?, address: address()?, exit_with_parent })
    }
}

fn token() -> Result<Option<Secret>, StartError> {
    match env::var_os("MODULE_TOKEN").map(|token| token.into_string()) {
        None => Ok(None),
        // Usually `MODULE_TOKEN=$MISSPELLED`, whose author did not mean to let everyone in.
        Some(Ok(token)) if token.is_empty() => Err(StartError::EmptyToken),
        Some(Ok(token)) => Ok(Some(Secret::new(token))),
        Some(Err(_)) => {
            Err(StartError::io("read MODULE_TOKEN")(io::Error::other("it is not UTF-8")))
        }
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
