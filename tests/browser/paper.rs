//! A module of the `browser` slot with no browser behind it. It finds elements by their tag,
//! multiplies two numbers, and has one script: a click copies the input into the paragraph.

use std::collections::BTreeMap;
use std::sync::Arc;

use lf_kit::protocol::slots::{BrowserSession, CloseBrowser, DrivePage, OpenBrowser, PageAnswer};
use lf_kit::{Error, Module, Result, Slot};
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Default)]
struct Browser {
    opened: u32,
    pages: BTreeMap<String, Page>,
}

#[derive(Default)]
struct Page {
    html: String,
    input: String,
}

pub fn module() -> Module {
    let browser = Arc::<Mutex<Browser>>::default();
    let (driven, closed) = (Arc::clone(&browser), Arc::clone(&browser));
    Module::core("paper", Slot::Browser)
        .on(move |_, _: OpenBrowser| std::future::ready(browser.lock().open()))
        .on(move |_, request: DrivePage| std::future::ready(driven.lock().drive(&request)))
        .on(move |_, CloseBrowser { session }| {
            closed.lock().pages.remove(&session);
            std::future::ready(Ok(()))
        })
}

impl Browser {
    fn open(&mut self) -> Result<BrowserSession> {
        if self.pages.len() == 2 {
            return Err(Error::failed("two sessions are open already"));
        }
        let session = self.opened.to_string();
        self.opened += 1;
        self.pages.insert(session.clone(), Page::default());
        Ok(BrowserSession { session, deadline_ms: 300_000 })
    }

    fn drive(&mut self, request: &DrivePage) -> Result<PageAnswer> {
        let page = self.pages.get_mut(&request.session);
        let page = page.ok_or_else(|| Error::new("session_closed", "that session has ended"))?;
        let argument = request.args[0].as_str().unwrap_or_default();
        let tag =
            request.locator.first().and_then(|step| step["selector"].as_str()).unwrap_or("title");
        let (mut value, mut bytes) = (Value::Null, None);
        match &*request.op {
            "setContent" => page.html = argument.into(),
            "title" | "textContent" => value = json!(page.text(tag)),
            "count" => value = json!(page.html.matches(&format!("<{tag}>")).count()),
            "fill" => page.input = argument.into(),
            "click" => {
                let [old, new] = [page.text("p"), &page.input].map(|text| format!("<p>{text}"));
                page.html = page.html.replace(&old, &new);
            }
            "evaluate" => {
                value = json!(argument.split(" * ").flat_map(str::parse::<u32>).product::<u32>());
            }
            "screenshot" => bytes = Some("iVBORw0KGgo=".into()),
            "pdf" => bytes = Some("JVBERi0xLjQK".into()),
            _ => return Err(Error::bad_request("op", "not one that this browser has")),
        }
        Ok(PageAnswer { url: "about:blank".into(), value, bytes })
    }
}

impl Page {
    fn text(&self, tag: &str) -> &str {
        let (_, inside) = self.html.split_once(&format!("<{tag}>")).unwrap_or_default();
        inside.split('<').next().unwrap_or_default()
    }
}
