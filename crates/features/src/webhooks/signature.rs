//! Webhook signatures: verifies the deliveries of providers, signs one as a provider would, and
//! signs the host's own posts.
//!
//! A signature covers the body's exact bytes, and every comparison takes constant time.

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use lf_base::Secret;
use lf_protocol::Scheme;
use sha2::Sha256;
use subtle::ConstantTimeEq;

/// What a subscription holds for a key until its provider has issued one.
const PLACEHOLDER: &str = "pending";
const SLACK_TIMESTAMP: &str = "x-slack-request-timestamp";
const SLACK_TOLERANCE_SECONDS: u64 = 300;

/// Checks that a delivery is signed with `secret`. The first of `names` that is present holds the
/// signature; with no names, the scheme's usual header does. Fails for [`Scheme::Module`].
pub(super) fn verify(
    scheme: Scheme,
    names: &[String],
    headers: &HeaderMap,
    body: &[u8],
    secret: &Secret,
    now: Timestamp,
) -> Result<()> {
    let names = header_names(scheme, names);
    let offered = names.iter().find_map(|&name| headers.get(name)).with_context(|| {
        let names = names.join("` or `");
        format!("it has no `{names}` header; give the provider the webhook's key to sign with")
    })?;
    ensure!(is_usable(secret), "the webhook's key is blank or a placeholder");
    let text = offered.to_str().unwrap_or_default();
    let mac = || mac_of_delivery(scheme, headers, body, secret);
    let matches = match scheme {
        Scheme::Remote | Scheme::Attio | Scheme::HmacSha256Hex | Scheme::AirtableMac => {
            is_hex_of(strip_label(label(scheme), text), &mac()?)
        }
        Scheme::AffinityHexOrB64 => {
            let (text, mac) = (strip_label(label(scheme), text), mac()?);
            is_hex_of(text, &mac)
                | STANDARD_PAD_INDIFFERENT.decode(text).is_ok_and(|bytes| bytes.ct_eq(&mac).into())
        }
        Scheme::SlackV0 => {
            ensure!(
                is_slack_timestamp_fresh(headers, now),
                "its timestamp is missing or over five minutes off; check this machine's clock"
            );
            let mac = mac()?;
            text.strip_prefix(label(scheme)).is_some_and(|text| is_hex_of(text, &mac))
        }
        Scheme::TelegramSecretToken => secret.matches(offered.as_bytes()),
        // `Scheme::Module` is verified by the module, and an unknown scheme by nobody.
        _ => false,
    };
    ensure!(matches, "its signature is wrong; check that the provider has the webhook's key");
    Ok(())
}

/// Adds the headers that [`verify`] asks for, and leaves those that are there already.
pub(super) fn sign_delivery(
    scheme: Scheme,
    names: &[String],
    headers: &mut HeaderMap,
    body: &[u8],
    secret: &Secret,
    now: Timestamp,
) -> Result<()> {
    let names = header_names(scheme, names);
    let Some(&name) = names.first() else { bail!("only the module knows how to sign for it") };
    if scheme == Scheme::SlackV0 {
        headers.entry(SLACK_TIMESTAMP).or_insert(now.as_second().into());
    }
    if names.iter().any(|&name| headers.contains_key(name)) {
        return Ok(());
    }
    let value = match scheme {
        Scheme::TelegramSecretToken => secret.expose().to_owned(),
        _ => {
            label(scheme).to_owned() + &hex::encode(mac_of_delivery(scheme, headers, body, secret)?)
        }
    };
    let name =
        HeaderName::try_from(name).with_context(|| format!("`{name}` cannot name a header"))?;
    headers.insert(name, HeaderValue::try_from(value).context("no header can hold the key")?);
    Ok(())
}

/// Whether anything may be verified with this key. Anyone could sign with a blank one, or with the
/// placeholder.
pub fn is_usable(secret: &Secret) -> bool {
    !matches!(secret.expose().trim(), "" | PLACEHOLDER)
}

/// The `webhook-signature` of a post, as Standard Webhooks specifies it.
pub(crate) fn sign(key: &[u8], id: &str, now: Timestamp, body: &[u8]) -> String {
    let head = format!("{id}.{}.", now.as_second());
    format!("v1,{}", STANDARD.encode(mac(key, &[head.as_bytes(), body])))
}

/// The HMAC that a scheme's signature spells out.
fn mac_of_delivery(
    scheme: Scheme,
    headers: &HeaderMap,
    body: &[u8],
    secret: &Secret,
) -> Result<[u8; 32]> {
    let key = secret.expose().as_bytes();
    Ok(match scheme {
        Scheme::AirtableMac => {
            // The decoder's error is dropped, because it quotes the key.
            let key = STANDARD_PAD_INDIFFERENT.decode(key).ok();
            mac(&key.context("the webhook's key is not base64, as Airtable's keys are")?, &[body])
        }
        Scheme::SlackV0 => {
            let sent = headers.get(SLACK_TIMESTAMP).map(HeaderValue::as_bytes);
            mac(key, &[b"v0:", sent.unwrap_or_default(), b":", body])
        }
        _ => mac(key, &[body]),
    })
}

/// What a provider writes before the HMAC.
fn label(scheme: Scheme) -> &'static str {
    match scheme {
        Scheme::HmacSha256Hex | Scheme::AffinityHexOrB64 => "sha256=",
        Scheme::AirtableMac => "hmac-sha256=",
        Scheme::SlackV0 => "v0=",
        _ => "",
    }
}

fn header_names(scheme: Scheme, declared: &[String]) -> Vec<&str> {
    match declared {
        [] => Vec::from_iter(usual_header(scheme)),
        names => names.iter().map(String::as_str).collect(),
    }
}

fn usual_header(scheme: Scheme) -> Option<&'static str> {
    Some(match scheme {
        Scheme::HmacSha256Hex => "x-hub-signature-256",
        Scheme::AirtableMac => "x-airtable-content-mac",
        Scheme::Attio => "attio-signature",
        Scheme::AffinityHexOrB64 => "x-affinity-webhook-signature",
        Scheme::SlackV0 => "x-slack-signature",
        Scheme::TelegramSecretToken => "x-telegram-bot-api-secret-token",
        Scheme::Remote => "x-listen-fire-signature",
        _ => return None,
    })
}

fn is_slack_timestamp_fresh(headers: &HeaderMap, now: Timestamp) -> bool {
    let sent = headers.get(SLACK_TIMESTAMP).and_then(|sent| sent.to_str().ok()?.parse().ok());
    sent.is_some_and(|sent| now.as_second().abs_diff(sent) <= SLACK_TOLERANCE_SECONDS)
}

/// Removes `label` from the start of `text`, ignoring case, if it is there.
fn strip_label<'a>(label: &str, text: &'a str) -> &'a str {
    match text.split_at_checked(label.len()) {
        Some((head, rest)) if head.eq_ignore_ascii_case(label) => rest,
        _ => text,
    }
}

fn is_hex_of(text: &str, mac: &[u8]) -> bool {
    hex::decode(text).is_ok_and(|offered| offered.ct_eq(mac).into())
}

fn mac(key: &[u8], parts: &[&[u8]]) -> [u8; 32] {
    let Ok(mut mac) = Hmac::<Sha256>::new_from_slice(key) else {
        unreachable!("HMAC takes a key of any length")
    };
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    // The signatures are from `openssl dgst -sha256 -hmac s3cret`.
    const BODY: &[u8] = br#"{"n": 1.0}"#;
    const HEX: &str = "cae14bfad4d7400855683c9fadff6ceb8b02d188a8c895dca98e158b6aef81eb";
    const BASE64: &str = "yuFL+tTXQAhVaDyfrf9s64sC0YioyJXcqY4Vi2rvges=";
    const SLACK: &str = "v0=43ae3f6c98fe7c2692c5cf3fa54f152120dd3c2ddc8c97655fffc65200a6e1b9";
    const SENT: i64 = 1_700_000_000;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        let pairs = pairs.iter().chain(&[(SLACK_TIMESTAMP, "1700000000")]);
        pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    fn passes(scheme: Scheme, headers: &HeaderMap, body: &[u8], key: &str, now: i64) -> bool {
        let now = Timestamp::from_second(now).unwrap();
        verify(scheme, &[], headers, body, &Secret::new(key.into()), now).is_ok()
    }

    #[test]
    fn each_scheme_takes_its_own_signature_and_no_other() {
        let (hub, affinity) = ("x-hub-signature-256", "x-affinity-webhook-signature");
        let (airtable, telegram) = ("x-airtable-content-mac", "x-telegram-bot-api-secret-token");
        for (scheme, name, value, key) in [
            (Scheme::HmacSha256Hex, hub, HEX, "s3cret"),
            (Scheme::HmacSha256Hex, hub, &format!("sha256={HEX}"), "s3cret"),
            (Scheme::Remote, "x-listen-fire-signature", HEX, "s3cret"),
            (Scheme::Attio, "attio-signature", HEX, "s3cret"),
            (Scheme::AirtableMac, airtable, HEX, "czNjcmV0"),
            (Scheme::AirtableMac, airtable, &format!("hmac-sha256={HEX}"), "czNjcmV0"),
            (Scheme::AffinityHexOrB64, affinity, HEX, "s3cret"),
            (Scheme::AffinityHexOrB64, affinity, &format!("SHA256={BASE64}"), "s3cret"),
            (Scheme::SlackV0, "x-slack-signature", SLACK, "s3cret"),
            (Scheme::TelegramSecretToken, telegram, "s3cret", "s3cret"),
        ] {
            let signed = headers(&[(name, value)]);
            assert!(passes(scheme, &signed, BODY, key, SENT), "{scheme:?} {value}");
            assert!(!passes(scheme, &signed, BODY, "b3RoZXI=", SENT), "{scheme:?}");
            assert!(!passes(Scheme::Module, &signed, BODY, key, SENT));
            let covers_body = scheme != Scheme::TelegramSecretToken;
            assert_eq!(passes(scheme, &signed, br#"{"n":1}"#, key, SENT), !covers_body);
            for wrong in ["", &value[..value.len() - 2], &format!("{value}00")] {
                assert!(!passes(scheme, &headers(&[(name, wrong)]), BODY, key, SENT), "{wrong}");
            }
            assert!(!passes(scheme, &headers(&[]), BODY, key, SENT));
        }
    }

    #[test]
    fn only_the_first_named_header_that_is_present_counts() {
        let (names, key) = (["a".to_owned(), "b".to_owned()], Secret::new("s3cret".into()));
        let passes = |pairs: &[(&'static str, &str)]| {
            verify(Scheme::Attio, &names, &headers(pairs), BODY, &key, Timestamp::UNIX_EPOCH)
                .is_ok()
        };
        assert!(passes(&[("b", HEX)]));
        assert!(!passes(&[("a", "00"), ("b", HEX)]));
        assert!(!passes(&[("attio-signature", HEX)]));
    }

    #[test]
    fn a_blank_key_or_the_placeholder_verifies_nothing() {
        for key in ["", " ", "pending"] {
            let signed =
                headers(&[("attio-signature", &hex::encode(mac(key.as_bytes(), &[BODY])))]);
            assert!(!passes(Scheme::Attio, &signed, BODY, key, SENT), "{key:?}");
        }
    }

    #[test]
    fn slack_is_refused_beyond_five_minutes_either_way() {
        let signed = headers(&[("x-slack-signature", SLACK)]);
        for (off, is_fresh) in [(300, true), (-300, true), (301, false), (-301, false)] {
            assert_eq!(passes(Scheme::SlackV0, &signed, BODY, "s3cret", SENT + off), is_fresh);
        }
    }

    #[test]
    fn a_post_is_signed_as_in_the_standard_webhooks_test_vector() {
        let key = STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let now = Timestamp::from_second(1_614_265_330).unwrap();
        assert_eq!(
            sign(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", now, br#"{"test": 2432232314}"#),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
    }
}
