use lf_base::Secret;
use lf_http::{Auth, AuthHeader};

use super::*;

const BEARER: &str = "command: a\nauth: {kind: bearer, field: token}";

fn install(folder: &Folder) -> Vec<String> {
    folder
        .spec()
        .install
        .iter()
        .map(|(name, secret)| format!("{name}={}", secret.expose()))
        .collect()
}

#[test]
fn auth_takes_its_secret_from_the_install() {
    let named = |name| AuthHeader::Named(http::HeaderName::from_static(name));
    for (keys, header) in [
        ("kind: bearer", AuthHeader::Bearer),
        ("kind: shared_secret", named("x-listen-fire-adapter-secret")),
        ("kind: shared_secret, header: X-Key", named("x-key")),
    ] {
        let spec =
            Folder::with_module(&format!("url: https://m.example\nauth: {{{keys}, field: token}}"))
                .secrets("crm: {module: m, token: s3cret}")
                .spec();
        assert!(!format!("{spec:?}").contains("s3cret"));
        assert_eq!(spec.auth, Some(Auth { header, secret: Secret::new("s3cret".into()) }));
    }
    assert_ne!(Secret::new("a".into()), Secret::new("b".into()));
}

#[test]
fn bad_auth_is_refused() {
    for (auth, problem) in [
        ("{kind: bearer}", "auth: `field` is missing"),
        ("{kind: shared-secret, field: token}", "did you mean `shared_secret`?"),
        ("{kind: bearer, field: token, header: a}", "applies only to `kind: shared_secret`"),
        ("{kind: shared_secret, field: token, header: a b}", "not a header's name"),
        ("{kind: shared_secret, field: token, header: Host}", "choose another header"),
    ] {
        let folder = Folder::with_module(&format!("command: a\nauth: {auth}"));
        folder.secrets("crm: {module: m, token: s3cret}").refuses(&[problem]);
    }
}

#[test]
fn a_secret_that_the_files_lack_must_come_from_the_store() {
    let stored = |name: &str| [(name.to_owned(), Secret::new("s3cret".into()))].into();
    let spec = Folder::with_module(BEARER).spec();
    let missing = spec.with_stored(&stored("other")).unwrap_err().to_string();
    assert!(
        missing.contains("`lf connect m`") && missing.contains("add `m: { module: m, token: … }`"),
        "{missing}"
    );
    assert_eq!(spec.with_stored(&stored("token")).unwrap().auth.unwrap().secret.expose(), "s3cret");

    let misspelt = Folder::with_module(BEARER).secrets("crm: {module: m, tokn: s3cret}").spec();
    assert!(misspelt.awaited_auth.as_ref().unwrap().advice.contains("did you mean `tokn`?"));
}

#[test]
fn only_installs_are_read() {
    let folder = Folder::with_module("command: a").secrets(
        "x-shared: &base b\nalice: {module: m, credential: c, scopes: a}\n\
         other: {a: {b: c}}\ncrm: {module: m, base: *base, unset: }\nstray: {module: n}",
    );
    assert_eq!(install(&folder), ["base=b"]);
    let notices = folder.load().notices;
    assert!(
        matches!(&notices[..], [notice] if notice.contains(":5: stray: not used")),
        "{notices:?}"
    );
    assert_eq!(install(&folder.secrets("old: {external: m, token: t}")), ["token=t"]);
}

#[test]
fn the_environment_wins_field_by_field_and_needs_no_file() {
    let folder = Folder::with_module(BEARER)
        .var("LF_SECRET__MY_CRM__MODULE", "m")
        .var("LF_SECRET__MY_CRM__TOKEN", "new");
    assert_eq!(install(&folder), ["token=new"]);
    let folder = folder.secrets("my_crm: {module: m, token: old, base: b}");
    assert_eq!(install(&folder), ["base=b", "token=new"]);
    folder.var("LF_SECRET__TOKEN", "x").refuses(&["LF_SECRET__TOKEN: rename this"]);
}

#[test]
fn a_file_that_others_can_read_is_refused() {
    let folder = |mode| {
        let folder = Folder::with_module(BEARER).file("s.yaml", "m: {module: m, token: t}");
        folder.mode("s.yaml", mode).var("LF_SECRETS_FILE", "s.yaml")
    };
    for mode in [0o400, 0o440, 0o600, 0o640] {
        assert_eq!(install(&folder(mode)), ["token=t"]);
    }
    folder(0o644).refuses(&["s.yaml: others can read it (mode 0644); run `chmod 600 s.yaml`"]);
    folder(0o600).var("LF_SECRETS_FILE", "gone").refuses(&["gone: cannot read it"]);
}

#[test]
fn a_problem_never_shows_a_value_and_has_no_follow_on() {
    for (yaml, problem) in [
        ("s3cret", "expected a mapping"),
        ("a: s3cret", "a: expected a mapping"),
        ("a: {module: m, token: [s3cret]}", "a.token: expected a single value"),
        ("a: {module: m, token: !!int s3cret}", "does not fit its `!!` tag"),
        ("a:\n  module: m\n  token: !s3cret", ":3: YAML tags are not supported"),
        ("a: {module: m, token: *s3cret}", "unknown anchor"),
        ("a: {module: m, token: 's3cret}", "invalid YAML"),
        ("a: {module: m, token: s3cret, token: s3cret}", "a.token: duplicate key"),
        ("a: {module: m, token: \"s3cret\\n\"}", "starts or ends with a space or a line break"),
        ("a: {module: m, token: s3creté}", "printable ASCII"),
        ("a: {module: m, token: ''}", "is empty"),
        ("a: {module: s3cret, external: m, token: t}", "`module` and `external` differ"),
        ("a: {module: m, token: s3cret}\nb: {external: m}", ":2: b: `a` is already"),
    ] {
        let folder = Folder::with_module(BEARER).secrets(yaml);
        folder.refuses(&[problem]);
        assert!(!folder.problems().contains("s3cret"), "{yaml}");
    }
}

#[test]
fn no_secret_goes_over_plain_http_beyond_loopback() {
    let folder = |url, fields| {
        Folder::with_module(&format!("url: {url}")).secrets(&format!("m: {{module: m, {fields}}}"))
    };
    folder("http://m.example", "base: b").refuses(&[":2: url: this module has `auth` or install"]);
    folder("http://m.example\nauth: {kind: bearer, field: t}", "t: t").refuses(&["plain HTTP"]);
    folder("http://m.example", "").refuses(&[]);
    for url in ["http://localhost:1", "http://[::1]:1", "https://m.example", "unix:/a"] {
        folder(url, "base: b").refuses(&[]);
    }
}
