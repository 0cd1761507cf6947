//! Installs and connections, for the commands that change them.

use http::Method;
use lf_api::connections::{
    Connected, Connection, ConnectionUpdate, Connections, CredentialForm, CredentialQuery, Deleted,
    InstallForm, InstallRequest, NewConnection, Redirect, SignIn, SignInRequest,
};

use super::{Client, Error, module_route, segment};

impl Client {
    #[doc(hidden)]
    pub async fn install_form(&self, module: &str) -> Result<InstallForm, Error> {
        self.ask(Method::GET, &(module_route(module) + "/install")).await
    }

    #[doc(hidden)]
    pub async fn probe(&self, module: &str, offer: &InstallRequest) -> Result<InstallForm, Error> {
        self.submit(Method::POST, &(module_route(module) + "/install/probe"), offer).await
    }

    #[doc(hidden)]
    pub async fn connect(&self, module: &str, offer: &InstallRequest) -> Result<Connected, Error> {
        self.submit(Method::PATCH, &(module_route(module) + "/install"), offer).await
    }

    #[doc(hidden)]
    pub async fn credential_form(
        &self,
        module: &str,
        choice: &CredentialQuery,
    ) -> Result<CredentialForm, Error> {
        let query = serde_urlencoded::to_string(choice).map_err(Error::setup)?;
        self.ask(Method::GET, &format!("{}/credential?{query}", module_route(module))).await
    }

    #[doc(hidden)]
    pub async fn connections(&self) -> Result<Connections, Error> {
        self.ask(Method::GET, "/v1/credentials").await
    }

    #[doc(hidden)]
    pub async fn add_connection(
        &self,
        entry: &str,
        new: &NewConnection,
    ) -> Result<Connection, Error> {
        self.submit(Method::PUT, &entry_route(entry), new).await
    }

    #[doc(hidden)]
    pub async fn amend_connection(
        &self,
        entry: &str,
        amendment: &ConnectionUpdate,
    ) -> Result<Connection, Error> {
        self.submit(Method::PATCH, &entry_route(entry), amendment).await
    }

    #[doc(hidden)]
    pub async fn delete_connection(&self, entry: &str) -> Result<Deleted, Error> {
        self.ask(Method::DELETE, &entry_route(entry)).await
    }

    #[doc(hidden)]
    pub async fn begin_sign_in(&self, request: &SignInRequest) -> Result<SignIn, Error> {
        self.submit(Method::POST, "/v1/sign-ins", request).await
    }

    #[doc(hidden)]
    pub async fn finish_sign_in(&self, id: &str, query: &str) -> Result<Connection, Error> {
        let redirect = Redirect { query: query.into() };
        self.submit(Method::POST, &format!("/v1/sign-ins/{}", segment(id)), &redirect).await
    }
}

fn entry_route(entry: &str) -> String {
    format!("/v1/credentials/{}", segment(entry))
}
