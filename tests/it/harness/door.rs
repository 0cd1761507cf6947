//! A client of one route that takes JSON: a module's door, or its equivalent under `/v1`.

use serde_json::Value;

use super::{Client, Endpoint, Host, Project, Response};

#[derive(Clone)]
pub struct Door {
    pub client: Client,
    pub path: String,
}

impl Door {
    /// The door at a URL that the host gave out, which must be plain HTTP on loopback.
    #[track_caller]
    fn at(url: &Value, token: &Value) -> Self {
        let url: http::Uri = url.as_str().unwrap().parse().unwrap();
        assert_eq!((url.scheme_str(), url.host()), (Some("http"), Some("127.0.0.1")));
        let endpoint = Endpoint::Tcp(url.port_u16().unwrap());
        let token = Some(token.as_str().unwrap().to_owned());
        Self { client: Client { endpoint, token }, path: url.path().to_owned() }
    }

    /// The kv door of a started rogue, as its environment names it.
    #[track_caller]
    pub fn kv(host: &Host, module: &str) -> Self {
        let env = host.inspect(module)["env"].take();
        Self::at(&env["LF_KV_URL"], &env["LF_HOST_TOKEN"])
    }

    /// The `emit` or `wake` door of a started rogue.
    #[track_caller]
    pub fn push(host: &Host, module: &str, door: &str) -> Self {
        Self { path: format!("/api/public/adapter/{module}/{door}"), ..Self::kv(host, module) }
    }

    /// The operator's route to a module's kv.
    pub fn kv_route(client: &Client, module: &str) -> Self {
        Self { client: client.clone(), path: format!("/v1/modules/{module}/kv") }
    }

    /// The limits door that came with the latest call to a rogue.
    #[track_caller]
    pub fn limits(project: &Project, module: &str) -> Self {
        let door = project.rogues.details(module, "door").pop().expect("no call had a door");
        Self::at(&door["url"], &door["ticket"])
    }

    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self { client: self.client.with_token(token), path: self.path.clone() }
    }

    /// The same door and token on another listener.
    pub fn through(&self, listener: &Client) -> Self {
        Self { client: listener.with_token(self.client.token.as_deref()), path: self.path.clone() }
    }

    pub fn post(&self, body: impl ToString) -> Response {
        self.client.request("POST", &self.path, &body.to_string())
    }

    /// The answer to a request that must succeed.
    #[track_caller]
    pub fn ask(&self, body: impl ToString) -> Value {
        self.post(body).expect(200).json()
    }

    /// Asserts that a request is refused with this status and error code, and returns the body.
    #[track_caller]
    pub fn refuses(&self, body: impl ToString, status: u16, word: &str) -> Value {
        let refusal = self.post(body).expect(status).json();
        assert_eq!(refusal["error"], word, "{refusal}");
        refusal
    }
}
