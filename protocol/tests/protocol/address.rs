use lf_protocol::{Address, Origin};

fn parse(text: &str) -> Address {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[test]
fn every_scheme_reads_and_prints() {
    for (text, printed, path) in [
        ("unix:/run/a b/é?.sock#1", "unix:/run/a b/é?.sock#1", "/"),
        ("http+unix://%2Frun%2Fa.sock", "unix:/run/a.sock", "/"),
        (
            "http+unix://%2frun%2fa%20b.sock/v1/x?y=1",
            "http+unix://%2Frun%2Fa%20b.sock/v1/x?y=1",
            "/v1/x?y=1",
        ),
        ("http+unix://%2F%FF", "http+unix://%2F%FF/", "/"),
        ("HTTP://localhost:80", "http://localhost:80/", "/"),
        ("https://crm.example?x=1", "https://crm.example/?x=1", "/?x=1"),
        ("https://[::1]:8443//a@b#top", "https://[::1]:8443//a@b", "//a@b"),
    ] {
        let address = parse(text);
        assert_eq!((address.to_string().as_str(), address.path.as_str()), (printed, path));
        assert_eq!(parse(printed), address);
    }
    assert_eq!(
        parse("http+unix://%2Frun%2Fa%20b.sock/x").origin,
        Origin::Unix("/run/a b.sock".into())
    );
}

#[test]
fn a_refusal_says_why_without_repeating_the_address() {
    for (text, reason) in [
        ("", "starts with"),
        ("localhost:4100", "starts with"),
        ("ftp://crm.example/?key=hunter2", "starts with"),
        ("unix:", "path is missing"),
        ("http+unix:///run/a.sock", "percent-encode the socket"),
        ("http+unix://%2Fa%00b", "NUL"),
        ("https://me:hunter2@crm.example", "password"),
        ("http://", "host is missing"),
        ("http://:80/", "host is missing"),
        ("http://a b/", "host is not"),
        ("http://::1/", "host is missing"),
        ("http://[nope]/", "host is not"),
        ("http://h:/", "port"),
        ("http://h:0", "port"),
        ("http://h:+80", "port"),
        ("http://h:http", "port"),
        ("http://h:65536", "port"),
        ("http://[::1]x", "port"),
        ("http://h/a b?key=hunter2", "path or query"),
        ("http://h/\r\nx: y", "path or query"),
    ] {
        let error = text.parse::<Address>().expect_err(text).to_string();
        assert!(error.contains(reason) && !error.contains("hunter2"), "{text}: {error}");
    }
}

#[test]
fn only_sockets_https_and_loopback_are_confidential() {
    for host in
        ["localhost", "LOCALHOST:1", "127.0.0.1", "127.9.9.9:80", "[::1]", "[::ffff:127.0.0.1]"]
    {
        assert!(parse(&format!("http://{host}")).is_confidential(), "{host}");
    }
    for host in
        ["crm.example", "localhost.example", "127.0.0.1.example", "0.0.0.0", "192.0.2.1", "[::]"]
    {
        assert!(!parse(&format!("http://{host}")).is_confidential(), "{host}");
        assert!(parse(&format!("https://{host}")).is_confidential(), "{host}");
    }
    assert!(Address::unix("/run/a.sock").is_confidential());
}

#[test]
fn only_the_exact_listening_line_counts() {
    assert_eq!(
        Address::from_listening_line(" listening 65535\r\n"),
        Some(parse("http://127.0.0.1:65535"))
    );
    assert_eq!(
        Address::from_listening_line("listening unix:/a b.sock\r"),
        Some(Address::unix("/a b.sock"))
    );
    for place in ["for events", "0", "65536", "+80", "80 now", "unix:", ""] {
        assert_eq!(Address::from_listening_line(&format!("listening {place}")), None, "{place}");
    }
    assert_eq!(Address::from_listening_line("not listening 80"), None);
}
