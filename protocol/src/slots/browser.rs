//! The `browser` slot, which drives a web browser for other modules.

use serde_json::Value;

use crate::methods::{Fields, methods};
use crate::wire::objects;

objects! {
    /// The params of `browser.open`.
    pub struct OpenBrowser {
        optional {
            /// The page's size, as in `{"width": 1280, "height": 720}`.
            viewport: Fields,
            /// What the browser calls itself.
            user_agent: Option<String>,
        }
    }

    /// The result of `browser.open`.
    pub struct BrowserSession {
        required {
            /// Names the session in later calls.
            session: String,
            /// Its deadline, in milliseconds.
            deadline_ms: u64,
        }
    }

    /// The params of `browser.page`.
    pub struct DrivePage {
        required {
            /// The session.
            session: String,
            /// What to do, such as `goto` or `click`.
            op: String,
        }
        optional {
            /// The operation's arguments.
            args: Value,
            /// The steps that find an element, of which the first is `{selector}`.
            locator: Vec<Value>,
        }
    }

    /// The result of `browser.page`.
    pub struct PageAnswer {
        required {
            /// Where the page is now.
            url: String,
        }
        optional {
            /// What the operation gave.
            value: Value,
            /// A screenshot or a PDF, in base64.
            bytes: Option<String>,
        }
    }

    /// The params of `browser.close`.
    pub struct CloseBrowser {
        required {
            /// The session.
            session: String,
        }
    }
}

methods! {
    "browser.open": OpenBrowser => BrowserSession,
    "browser.page": DrivePage => PageAnswer,
    "browser.close": CloseBrowser => (),
}
