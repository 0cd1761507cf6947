//! The `OTEL_*` variables.

use super::Folder;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const HEADERS: &str = "OTEL_EXPORTER_OTLP_HEADERS";

fn tracing() -> Folder {
    Folder::new("").var(ENDPOINT, "https://otel.example")
}

#[test]
fn the_endpoint_follows_the_specification() {
    let url = |folder: Folder| folder.load().tracing.map(|settings| settings.endpoint.to_string());
    let own = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
    for (folder, expected) in [
        (tracing(), Some("https://otel.example/v1/traces")),
        (tracing().var(ENDPOINT, "http://otel:4318/a/?b"), Some("http://otel:4318/a/v1/traces?b")),
        (tracing().var(own, "https://traces.example"), Some("https://traces.example/")),
        (tracing().var(own, ""), Some("https://otel.example/v1/traces")),
        (
            Folder::new("").var("OTEL_TRACES_EXPORTER", "console, OTLP"),
            Some("http://localhost:4318/v1/traces"),
        ),
        (tracing().var("OTEL_TRACES_EXPORTER", "zipkin"), None),
        (
            Folder::new("")
                .var("OTEL_SERVICE_NAME", "a")
                .var("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            None,
        ),
    ] {
        assert_eq!(url(folder).as_deref(), expected);
    }
}

#[test]
fn what_cannot_work_is_refused_with_its_remedy_and_no_secret() {
    for (name, value, remedy) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "by `grpc`; set this to `http/protobuf`"),
        ("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "zstd", "write `gzip` or `none`"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "key.pem", "no client certificate"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "absent.pem", "absent.pem"),
        (ENDPOINT, "otel:4318", "write an http:// or https:// URL"),
        (ENDPOINT, "https://me:marker@otel.example", "with no password"),
        (HEADERS, "a=b,Authorization: marker", "entry 2 is not `key=value`"),
        (HEADERS, "a=marker%0Ab", "entry 1 is no valid header"),
    ] {
        let folder = tracing().var(name, value);
        folder.refuses(&[name]);
        let problem = folder.problems();
        assert!(problem.contains(remedy) && !problem.contains("marker"), "{problem}");
    }
}

#[test]
fn headers_cross_only_a_trusted_network_in_the_clear() {
    let folder = Folder::new("").var(ENDPOINT, "http://otel:4318").var(HEADERS, "key=marker==");
    folder.refuses(&["in the clear"]);

    let settings = folder.file("lf.yaml", "trustedNetwork: true").load().tracing.unwrap();
    assert_eq!(settings.headers["key"], "marker==");
    assert!(!format!("{settings:?}").contains("marker"));
}

#[test]
fn a_bad_value_with_a_harmless_default_is_pointed_out() {
    for (name, value) in [
        ("OTEL_SDK_DISABLED", "1"),
        ("OTEL_TRACES_SAMPLER", "xray"),
        ("OTEL_RESOURCE_ATTRIBUTES", "a=b,c"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
    ] {
        let project = tracing().var(name, value).load();
        assert_eq!(project.tracing, tracing().load().tracing);
        assert!(project.notices.concat().contains(&format!("{name}: is ignored")), "{name}");
    }
}
