//! The `browser` slot, which drives a web browser for other modules.

use serde_json::Value;

use crate::methods::{Fields, methods};
use crate::wire::objects;

objects! {
    /// The params of `browser.open`.
    pub struct OpenBrowser {
        /// The page's size, as in `{"width": 1280, "height": 720}`.
        optional viewport: Fields,
        /// What the browser calls itself.
        optional user_agent: Option<String>,
    }

    /// The result of `browser.open`.
    pub struct BrowserSession {
        /// Names the session in later calls.
        required session: String => Masked,
        /// Its deadline, in milliseconds.
        required deadline_ms: u64,
    }

    /// The params of `browser.page`.
    pub struct DrivePage {
        /// The session.
        required session: String => Masked,
        /// What to do, such as `goto` or `click`.
        required op: String,
        /// The operation's arguments.
        optional args: Value => Masked,
        /// The steps that find an element, of which the first is `{selector}`.
        optional locator: Vec<Value>,
    }

    /// The result of `browser.page`.
    pub struct PageAnswer {
        /// Where the page is now.
        required url: String,
        /// What the operation gave.
        optional value: Value,
        /// A screenshot or a PDF, in base64.
        optional bytes: Option<String>,
    }

    /// The params of `browser.close`.
    pub struct CloseBrowser {
        /// The session.
        required session: String => Masked,
    }
}

methods! {
    "browser.open": OpenBrowser => BrowserSession,
    "browser.page": DrivePage => PageAnswer,
    "browser.close": CloseBrowser => (),
}
