//! A module's own answer to a provider's request.

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(try_from = "Members")]
pub struct WebhookReply {
    pub status: StatusCode,
    /// The content type, and the body.
    pub body: Option<(&'static str, String)>,
}

#[derive(Deserialize)]
struct Members {
    status: u16,
    text: Option<String>,
    html: Option<String>,
    json: Option<Box<RawValue>>,
}

impl WebhookReply {
    pub(super) fn json(json: Box<RawValue>) -> Self {
        Self { status: StatusCode::OK, body: Some(json_body(json)) }
    }
}

impl TryFrom<Members> for WebhookReply {
    type Error = &'static str;

    fn try_from(Members { status, text, html, json }: Members) -> Result<Self, Self::Error> {
        let status = StatusCode::from_u16(status).ok().filter(|_| (200..600).contains(&status));
        let status = status.ok_or("a reply's `status` must be from 200 to 599")?;
        let body = (text.map(|text| ("text/plain; charset=utf-8", text)))
            .or(html.map(|html| ("text/html; charset=utf-8", html)))
            .or(json.map(json_body));
        Ok(Self { status, body })
    }
}

fn json_body(json: Box<RawValue>) -> (&'static str, String) {
    ("application/json", Box::<str>::from(json).into())
}
