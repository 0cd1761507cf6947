//! A token endpoint that redeems a code only for the request that matches the sign-in.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use sha2::{Digest, Sha256};

pub type Query = BTreeMap<String, String>;

pub struct Provider {
    pub url: String,
    listener: TcpListener,
}

impl Provider {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { url: format!("http://{}", listener.local_addr().unwrap()), listener }
    }

    /// Answers one request: with tokens if it redeems `the-code` for the page opened with `page`.
    pub fn await_code(&self, page: &Query, client_auth: &'static str) {
        let (listener, page) = (self.listener.try_clone().unwrap(), page.clone());
        thread::spawn(move || {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let head =
                stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let head: Vec<_> = head.collect();
            let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
            let mut body = vec![0; header("content-length: ").unwrap().parse().unwrap()];
            stream.read_exact(&mut body).unwrap();
            let mut form: Query = serde_urlencoded::from_bytes(&body).unwrap();

            let challenge = |verifier| BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
            let challenge = form.remove("code_verifier").map(challenge);
            let mut expected = json!({"grant_type": "authorization_code", "code": "the-code",
                "redirect_uri": page["redirect_uri"]});
            let basic = (client_auth == "basic").then(|| BASE64_STANDARD.encode("app:app-secret"));
            if basic.is_none() {
                expected["client_id"] = json!("app");
                expected["client_secret"] = json!("app-secret");
            }
            let is_good = head[0] == "POST /token HTTP/1.1"
                && json!(form) == expected
                && challenge.as_ref() == page.get("code_challenge")
                && header("authorization: Basic ") == basic.as_deref();
            let (status, answer) = match is_good {
                true => (
                    200,
                    json!({"access_token": "granted-token", "expires_in": 3600, "scope": "basic,read", "region": "eu"}),
                ),
                false => (400, json!({"error": "invalid_grant"})),
            };
            write!(stream.get_mut(), "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{answer}")
                .unwrap();
        });
    }
}
