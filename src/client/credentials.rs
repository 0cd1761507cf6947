//! Installs and connections, for the commands that change them.

use http::Method;
use serde::{Deserialize, Serialize};

use super::{Client, Error, module_route, segment};
use crate::credentials::Connection;
use crate::host::entries::{
    Amendment, Choice, Connected, CredentialForm, Deleted, InstallForm, NewConnection, Offer,
    Redirect, SignIn, SignInRequest,
};

/// The largest request that changes an entry, in bytes.
pub const MAX_ENTRY: usize = 128 * 1024;
/// The refusal of an entry that cannot be meant.
pub const INVALID_ENTRY: &str = "invalid_entry";
/// The refusal of a redirect that does not belong to its sign-in.
pub const WRONG_STATE: &str = "wrong_state";

#[derive(Deserialize, Serialize)]
pub struct Connections {
    pub connections: Vec<Connection>,
}

impl Client {
    pub(crate) async fn install_form(&self, module: &str) -> Result<InstallForm, Error> {
        self.ask(Method::GET, &(module_route(module) + "/install")).await
    }

    pub(crate) async fn probe(&self, module: &str, offer: &Offer) -> Result<InstallForm, Error> {
        self.submit(Method::POST, &(module_route(module) + "/install/probe"), offer).await
    }

    pub(crate) async fn connect(&self, module: &str, offer: &Offer) -> Result<Connected, Error> {
        self.submit(Method::PATCH, &(module_route(module) + "/install"), offer).await
    }

    pub(crate) async fn credential_form(
        &self,
        module: &str,
        choice: &Choice,
    ) -> Result<CredentialForm, Error> {
        let query = serde_urlencoded::to_string(choice).map_err(Error::setup)?;
        self.ask(Method::GET, &format!("{}/credential?{query}", module_route(module))).await
    }

    pub(crate) async fn connections(&self) -> Result<Connections, Error> {
        self.ask(Method::GET, "/v1/credentials").await
    }

    pub(crate) async fn add_connection(
        &self,
        entry: &str,
        new: &NewConnection,
    ) -> Result<Connection, Error> {
        self.submit(Method::PUT, &entry_route(entry), new).await
    }

    pub(crate) async fn amend_connection(
        &self,
        entry: &str,
        amendment: &Amendment,
    ) -> Result<Connection, Error> {
        self.submit(Method::PATCH, &entry_route(entry), amendment).await
    }

    pub(crate) async fn delete_connection(&self, entry: &str) -> Result<Deleted, Error> {
        self.ask(Method::DELETE, &entry_route(entry)).await
    }

    pub(crate) async fn begin_sign_in(&self, request: &SignInRequest) -> Result<SignIn, Error> {
        self.submit(Method::POST, "/v1/sign-ins", request).await
    }

    pub(crate) async fn finish_sign_in(&self, id: &str, query: &str) -> Result<Connection, Error> {
        let redirect = Redirect { query: query.into() };
        self.submit(Method::POST, &format!("/v1/sign-ins/{}", segment(id)), &redirect).await
    }
}

fn entry_route(entry: &str) -> String {
    format!("/v1/credentials/{}", segment(entry))
}
