//! The sizes, types and packings in which providers deliver, and the ways in which they test a URL.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use serde_json::json;

use super::{
    ALL, Hook, KEY, SIGNATURE, answers, assert_processed, assert_queued, deliveries, hex_hmac,
    keyed_shop, payloads, plain, wait_for_deliveries,
};

pub const FORM: &str = "application/x-www-form-urlencoded";

pub fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_signed_body_of_any_type_is_taken() {
    let project = plain(ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app/");
    let cases = [
        ("Application/JSON; charset=utf-8", "\u{feff}{\"a\":1}", json!({"a": 1})),
        ("application/vnd.api+json", "[2]", json!([2])),
        ("text/plain", "[3]", json!([3])),
        ("", "[4]", json!([4])),
        (FORM, "[5]", json!([5])),
        (FORM, "text=caf%C3%A9+ok&to=a&to=b", json!({"text": "café ok", "to": ["a", "b"]})),
        (
            "Application/X-WWW-Form-Urlencoded; charset=utf-8",
            "n=1&on&a%5B%5D=",
            json!({"n": "1", "on": "", "a[]": ""}),
        ),
        (FORM, "payload=%7B%7D", json!({"payload": "{}"})),
        (FORM, "", json!({})),
        ("text/xml", "<a>1</a>", json!("<a>1</a>")),
        ("application/x-ndjson", "1\n2\n", json!("1\n2\n")),
        ("application/json", "", json!("")),
    ];

    for (kind, body, _) in &cases {
        let headers = [(SIGNATURE, &*hex_hmac(KEY, body)), ("content-type", kind)];
        assert_processed(hook.send("POST", &headers[..2 - usize::from(kind.is_empty())], body), 1);
    }
    hook.send("POST", &[(SIGNATURE, &hex_hmac(KEY, "a=1")), ("content-type", FORM)], "a=2")
        .expect(401);

    assert_eq!(payloads(&host, "all"), json!(cases.map(|(.., raw)| raw)));
}

#[test]
fn a_packed_body_may_be_signed_before_or_after_it_was_packed() {
    let project = plain(&format!("deliveries: {{retryAfter: []}}\n{ALL}"));
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");
    let send = |encoding, signed: &[u8], body: &[u8]| {
        let headers = [("content-encoding", encoding), (SIGNATURE, &*hex_hmac(KEY, signed))];
        hook.send("POST", &headers, body)
    };
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(b"3").unwrap();

    assert_processed(send("gzip", &gzip(b"1"), &gzip(b"1")), 1);
    assert_processed(send("GZIP", b"2", &gzip(b"2")), 1);
    assert_processed(send("deflate", b"3", &deflated.finish().unwrap()), 1);
    send("gzip", b"4", &gzip(b"5")).expect(401);
    assert_queued(send("br", b"6", b"6"));
    let bomb = gzip(&[b' '; 1 << 20]).repeat(26);
    send("gzip", b"7", &bomb).expect(401);

    wait_for_deliveries(&host, &["done", "done", "done", "refused", "dead", "refused"]);
    assert_eq!(payloads(&host, "all"), json!([1, 2, 3]));
    let listed = deliveries(&host, "");
    assert!(listed[4]["error"].as_str().unwrap().contains("use gzip"));
    assert!(listed[5]["error"].as_str().unwrap().contains("unpacks to over"));
}

#[test]
fn a_delivery_of_25_mib_is_taken_and_hides_no_other_in_a_list() {
    let project = plain(ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "store/app");
    let github = json!({"commits": "x".repeat(450_000)});

    assert_processed(hook.signed(KEY, &github.to_string()), 1);
    hook.signed(KEY, &(" ".repeat((25 << 20) - 1) + "2")).expect(200);
    crate::harness::eventually("it is read", || host.status()["webhooks"][0]["pending"] == 0);

    assert_eq!(payloads(&host, "all"), json!([github, 2]));
    let sizes = Vec::from_iter(deliveries(&host, "").iter().map(|row| row["size"].clone()));
    assert_eq!(sizes, [450_014, 25 << 20]);
}

#[test]
fn a_providers_test_of_a_url_is_answered() {
    let slack = json!({"providerKey": "chat", "scheme": "slack_v0", "intercepts": ["slack_url_verification"]});
    let checked = json!({"providerKey": "chat", "scheme": "module"});
    for (inbound, method) in [(slack, "preprocessInbound"), (checked, "checkInbound")] {
        let project = keyed_shop(json!({"methods": [method], "inbound": inbound}), ALL);
        answers(&project, "checkInbound", json!({"outcome": "refused"}));
        let host = project.up();
        let hook = Hook::at(&host.tcp, "chat/app");
        let form = |body| hook.send("POST", &[("content-type", FORM)], body);

        hook.send("HEAD", &[], "").expect(200);
        hook.send("OPTIONS", &[], "").expect(200);
        assert_eq!(project.rogues.calls("shop", method), 0);
        if method == "preprocessInbound" {
            form("ssl_check=1&token=t").expect(200);
            assert_eq!(form("type=url_verification&challenge=c").json(), json!({"challenge": "c"}));
        }
        form("type=event_callback&challenge=c").expect(401);
        assert_eq!(payloads(&host, "all"), json!([]));
    }
}
