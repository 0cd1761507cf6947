//! Waiting for something to land on a record's edge.

use std::time::Duration;

use http::Method;
use lf_api::awaits::{Await, AwaitRequest};
use lf_protocol::display_duration;

use super::{Client, Error, segment};

impl Client {
    /// Begins an await, which lasts through restarts of the host. It may have ended already.
    pub async fn create_await(&self, request: &AwaitRequest) -> Result<Await, Error> {
        self.submit(Method::POST, "/v1/awaits", request).await
    }

    /// An await, as soon as it has ended or `wait` (at most a minute) has passed.
    pub async fn get_await(&self, id: &str, wait: Duration) -> Result<Await, Error> {
        self.ask(Method::GET, &format!("{}?wait={}", route(id), display_duration(wait))).await
    }

    /// Cancels an await. One that has ended stays as it is.
    pub async fn cancel_await(&self, id: &str) -> Result<Await, Error> {
        self.ask(Method::DELETE, &route(id)).await
    }
}

fn route(id: &str) -> String {
    format!("/v1/awaits/{}", segment(id))
}
