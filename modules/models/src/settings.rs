//! The install's settings. Each request carries them, so a change needs no restart.

use std::collections::BTreeMap;
use std::fmt::Display;

use http::{HeaderValue, Uri};
use lf_kit::methods::Fields;
use lf_kit::protocol::{Address, Field, Origin};
use lf_kit::{Error, Result};
use serde_json::Value;

use crate::prices::{self, Price};
use crate::vendor::Vendor;
use crate::{anthropic, openai};

pub(crate) fn declared() -> Vec<Field> {
    let labels = [
        ("provider", "openai, for any compatible server, or anthropic"),
        ("api_key", "The provider's API key"),
        ("base_url", "Where the API is, if not at the provider's own address"),
        ("model", "The model for a call that names none"),
        ("prices", "Dollars per million tokens: INPUT/OUTPUT, or MODEL=INPUT/OUTPUT, …"),
    ];
    let field = |(name, label): (&str, &str)| Field {
        name: name.into(),
        label: Some(label.into()),
        secret: name == "api_key",
        optional: !matches!(name, "provider" | "prices"),
    };
    labels.map(field).into()
}

/// Does not implement `Debug`, so that the key cannot be logged by accident.
pub(crate) struct Settings<'a> {
    pub vendor: &'static Vendor,
    pub key: Option<&'a str>,
    pub model: Option<&'a str>,
    pub prices: BTreeMap<String, Price>,
    base_url: Option<&'a str>,
}

impl<'a> Settings<'a> {
    pub fn read(given: &'a Fields) -> Result<Self> {
        let text = |name| match given.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.trim()).filter(|text| !text.is_empty())),
            Some(_) => Err(bad_setting(name, "expected a string")),
        };
        let provider = text("provider")?.unwrap_or_default();
        let mut vendors = [&openai::VENDOR, &anthropic::VENDOR].into_iter();
        let vendor = vendors.find(|vendor| vendor.name.eq_ignore_ascii_case(provider));
        let advice = "write `openai`, for any compatible server, or `anthropic`";
        let vendor = vendor.ok_or_else(|| bad_setting("provider", advice))?;
        let key = text("api_key")?;
        if key.is_some_and(|key| HeaderValue::from_str(key).is_err()) {
            return Err(bad_setting("api_key", "it holds a line break or the like; copy it again"));
        }
        let model = text("model")?;
        let prices = prices::parse(text("prices")?.unwrap_or_default(), model)
            .map_err(|problem| bad_setting("prices", problem))?;
        Ok(Self { vendor, key, model, prices, base_url: text("base_url")? })
    }

    pub fn price_of(&self, model: &str) -> Result<Price> {
        self.prices.get(model).copied().ok_or_else(|| {
            let advice = format!(
                "{model:?} has no price, so it was not asked; add `{model}=INPUT/OUTPUT`, in \
                 dollars per million tokens, or `{model}=0` if it is free"
            );
            bad_setting("prices", advice)
        })
    }

    /// The URL to post to. `overriding` replaces `base_url`.
    pub fn endpoint(&self, overriding: Option<&str>) -> Result<Uri> {
        let (name, base) = match overriding {
            Some(base) => ("base_url_override", base),
            None => ("base_url", self.base_url.unwrap_or(self.vendor.base_url)),
        };
        let base: Address = base.parse().map_err(|problem| bad_setting(name, problem))?;
        let refuse = |problem| Err(bad_setting(name, problem));
        let (scheme, authority) = match &base.origin {
            Origin::Https(authority) => ("https", authority),
            Origin::Http(authority) => ("http", authority),
            Origin::Unix(_) => return refuse("start it with `https://` or `http://`"),
        };
        if self.key.is_some() && !base.is_confidential() {
            return refuse("`api_key` goes only over HTTPS or loopback; use `https://`");
        }
        let path = (self.vendor.path)(base.path.path().trim_end_matches('/'));
        let query = base.path.query().map(|query| format!("?{query}")).unwrap_or_default();
        format!("{scheme}://{authority}{path}{query}").parse().map_err(|why| bad_setting(name, why))
    }
}

fn bad_setting(setting: &str, problem: impl Display) -> Error {
    Error::failed(format!("the setting `{setting}` of @lf/models: {problem}")).retryable(false)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn endpoint(provider: &str, base_url: &str, api_key: &str) -> Result<String> {
        let given = json!({"provider": provider, "base_url": base_url, "api_key": api_key});
        let settings = Settings::read(given.as_object().unwrap()).unwrap();
        settings.endpoint(None).map(|url| url.to_string())
    }

    #[test]
    fn a_base_url_is_read_as_each_vendor_writes_it() {
        for (provider, base, expected) in [
            ("openai", "", "https://api.openai.com/v1/chat/completions"),
            ("openai", "http://localhost:81", "http://localhost:81/v1/chat/completions"),
            ("openai", "https://a.test/ai/?v=2", "https://a.test/ai/chat/completions?v=2"),
            ("anthropic", "", "https://api.anthropic.com/v1/messages"),
            ("anthropic", "https://a.test/v1/", "https://a.test/v1/messages"),
            ("anthropic", "https://a.test/ai", "https://a.test/ai/v1/messages"),
        ] {
            assert_eq!(endpoint(provider, base, "key").unwrap(), expected);
        }
    }

    #[test]
    fn a_key_goes_only_over_https_or_loopback() {
        for base in ["http://a.test", "http://localhost.a.test", "http://192.0.2.1"] {
            let error = endpoint("openai", base, "key").unwrap_err();
            assert!(error.to_string().contains("HTTPS or loopback"));
            assert!(endpoint("openai", base, "").is_ok());
        }
        assert!(endpoint("openai", "http://[::1]:81", "key").is_ok());
    }
}
