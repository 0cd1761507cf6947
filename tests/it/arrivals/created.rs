//! Listens that an application creates while the host runs, one for each of its customers.

use serde_json::{Value, json};

use super::{ENSURE, REMOVE, deliver, desk_of_two, identities, reply, wait_for_identity, wake};
use crate::harness::{Client, Response, assert_mentions, assert_omits, eventually, wait_for};
use crate::outbound::peers::{Gate, SECRET, Server, Shop, failure, ok};
use crate::outbound::{
    EMIT, claim, claim_next, emit, event, get, listed, numbers, post, reconfigure, settle,
};

pub fn try_put(host: &Client, name: &str, listen: &Value) -> Response {
    host.request("PUT", &format!("/v1/listens/{name}"), &listen.to_string())
}

#[track_caller]
pub fn put(host: &Client, name: &str, listen: Value) -> Value {
    try_put(host, name, &listen).expect(200).json()
}

#[track_caller]
pub fn delete(host: &Client, name: &str) -> bool {
    let answer = host.request("DELETE", &format!("/v1/listens/{name}"), "").expect(200);
    answer.json()["deleted"].as_bool().unwrap()
}

pub fn on(edge: &str, using: &str) -> Value {
    json!({"module": "shop", "using": using, "edge": edge})
}

fn names(page: &Value) -> Vec<&str> {
    page["listens"]
        .as_array()
        .unwrap()
        .iter()
        .map(|listen| listen["name"].as_str().unwrap())
        .collect()
}

/// The key of the connection in each call of `method` so far.
fn callers(shop: &Shop, method: &str) -> Vec<String> {
    let calls = shop.requests().into_iter().map(|request| request.json());
    let own = calls.filter(|call| call["method"] == method);
    own.map(|call| {
        if call["credential"].to_string().contains("adas-key") { "ada" } else { "bob" }.into()
    })
    .collect()
}

#[test]
fn each_customer_gets_only_their_own_arrivals_and_a_crash_loses_no_listen() {
    let (shop, project) = desk_of_two("");
    let host = project.up();
    let created = put(&host, "for-ada", on("Hooked", "ada"));
    put(&host, "for-bob", on("Hooked", "bob"));
    let [ada, bob] = <[_; 2]>::try_from(shop.calls(ENSURE)).unwrap();
    assert_eq!(
        callers(&shop, ENSURE),
        ["ada", "bob"],
        "each is subscribed once, before its answer"
    );
    assert_eq!(created["webhook"]["state"], "subscribed");
    assert_eq!(created["webhook"]["url"], ada["callbackUrl"]);

    deliver(&host, &ada, &[reply("Hooked", "a1")]).expect(200);
    let host = host.crash(&project);
    deliver(&host, &bob, &[reply("Hooked", "b1")]).expect(200);

    assert_eq!(wait_for_identity(&host, "for-bob", "b1"), ["b1"]);
    let [receipt] = &claim_next(&host, "for-ada")[..] else { panic!("not one receipt") };
    assert_eq!((&receipt["listen"], &receipt["connection"]), (&json!("for-ada"), &json!("ada")));
    assert_eq!(get(&host, "/v1/listens/for-ada")["createdAt"], created["createdAt"]);
    assert!(shop.calls(REMOVE).is_empty());
}

#[test]
fn deleting_a_listen_withdraws_only_its_subscription_and_keeps_its_receipts() {
    let (shop, project) = desk_of_two("");
    let host = project.up();
    for (name, using) in [("first", "ada"), ("second", "ada"), ("other", "bob")] {
        put(&host, name, on("Hooked", using));
    }
    let ada = &shop.calls(ENSURE)[0];
    deliver(&host, ada, &[reply("Hooked", "a1")]).expect(200);
    wait_for_identity(&host, "second", "a1");

    assert!(delete(&host, "first"));
    assert!(shop.calls(REMOVE).is_empty(), "`second` shares the subscription");
    assert!(delete(&host, "second"));
    assert!(!delete(&host, "second"));

    assert_eq!(callers(&shop, REMOVE), ["ada"]);
    assert_eq!(callers(&shop, ENSURE), ["ada", "bob"]);
    deliver(&host, ada, &[reply("Hooked", "a2")]).expect(404);
    assert_eq!(claim_next(&host, "second")[0]["arrival"]["identity"], "a1");
    host.request("GET", "/v1/listens/second", "").expect(404);
}

#[test]
fn a_polled_listen_starts_its_poll_before_its_answer_and_ends_it_when_deleted() {
    let (shop, project) = desk_of_two("pollEvery: {shop: 50ms}");
    let host = project.up();
    put(&host, "for-ada", on("Polled", "ada"));
    put(&host, "for-bob", on("Polled", "bob"));
    shop.on("poll", |_, _| ok(json!({"arrivals": [reply("Polled", "r1")], "cursor": 1})));
    wait_for_identity(&host, "for-ada", "r1");
    wait_for_identity(&host, "for-bob", "r1");

    delete(&host, "for-ada");

    let count = |name| callers(&shop, "poll").iter().filter(|caller| *caller == name).count();
    let (ada, bob) = (count("ada"), count("bob"));
    eventually("bob is polled again and again", || count("bob") > bob + 5);
    assert!(count("ada") <= ada + 1, "only a poll that had begun may still come");
}

#[test]
fn one_customers_failure_is_retried_alone_and_shown() {
    let (shop, project) = desk_of_two("");
    let host = project.up();
    put(&host, "for-ada", on("Hooked", "ada"));
    assert_eq!(host.status()["createdListens"], 1);
    assert_omits(host.status(), &["for-ada", "webhook-sync"]);
    let subscribed = json!({"externalId": "sub", "secret": super::ISSUED});
    shop.on(
        ENSURE,
        move |_, earlier| {
            if earlier < 3 { failure("no seats left", false) } else { ok(&subscribed) }
        },
    );

    let created = put(&host, "for-bob", on("Hooked", "bob"));

    assert_mentions(&created["error"], &["no seats left"]);
    assert_mentions(&host.status()["webhooks"], &["no seats left"]);
    eventually("it is subscribed", || get(&host, "/v1/listens/for-bob").get("error").is_none());
    assert_eq!(callers(&shop, ENSURE), ["ada", "bob", "bob", "bob"]);
}

#[test]
fn a_push_that_names_no_connection_reaches_no_customer() {
    let (_shop, project) = desk_of_two("listens: {all: {module: shop}}");
    let host = project.up();
    let door = |body: Value| host.with_token(Some(SECRET)).request("POST", EMIT, &body.to_string());
    emit(&host, [1]);
    for using in ["ada", "bob"] {
        put(&host, using, json!({"module": "shop", "using": using}));
    }
    put(&host, "pushed", on("Pushed", "bob"));

    assert_mentions(door(json!({"events": [event(2)]})).expect(400).json(), &["send `using`"]);
    door(json!({"events": [event(3)], "using": "nobody"})).expect(400);
    door(json!({"events": [event(4)], "using": "ada"})).expect(202);
    wake(&host, json!({"arrivals": [reply("Pushed", "a1")], "using": "ada"})).expect(202);
    wake(&host, json!({"arrivals": [reply("Pushed", "b1")], "using": "bob"})).expect(202);

    let all = listed(&host, "listen=all");
    assert_eq!(numbers(&all), [1, 4]);
    assert_eq!((all[0].get("connection"), &all[1]["connection"]), (None, &json!("ada")));
    assert_eq!(numbers(&listed(&host, "listen=ada")), [4]);
    assert!(listed(&host, "listen=bob").is_empty());
    assert_eq!(identities(&host, "pushed"), ["b1"]);
}

#[test]
fn a_group_is_claimed_as_one_listen() {
    let (_shop, project) = desk_of_two("listenGroups: [customers]");
    let host = project.up();
    assert!(claim(&host, "customers", json!({})).is_empty());
    for using in ["ada", "bob"] {
        let listen =
            json!({"module": "shop", "using": using, "edge": "Pushed", "group": "customers"});
        put(&host, &format!("for-{using}"), listen);
        wake(&host, json!({"arrivals": [reply("Pushed", "r1")], "using": using})).expect(202);
    }

    let receipts = claim(&host, "customers", json!({}));

    let owners = receipts.iter().map(|receipt| json!([receipt["listen"], receipt["connection"]]));
    assert_eq!(Value::from_iter(owners), json!([["for-ada", "ada"], ["for-bob", "bob"]]));
    assert_eq!(host.status()["listens"][0]["pending"], 2);
    assert_eq!(settle(&host, "customers", "ack", &receipts), 2);
    let refusal = host.request("POST", "/v1/listens/for-ada/claim", "{}").expect(409);
    assert_mentions(refusal.json(), &["`customers`"]);
}

#[test]
fn a_listen_that_could_not_work_is_refused_and_not_stored() {
    let (_shop, project) =
        desk_of_two("listens: {declared: {module: shop}}\nlistenGroups: [customers]");
    let host = project.up();
    let ada = |key: &str, value: Value| json!({"module": "shop", "using": "ada", key: value});
    let mut fired_group = ada("fire", json!({"url": "http://127.0.0.1:1"}));
    fired_group["group"] = "customers".into();
    let cases = [
        ("a", json!({"module": "shap"}), 400, "did you mean `shop`"),
        ("a", json!({"module": "shop"}), 400, "several connections"),
        ("a", on("Hooked", "eve"), 400, "no connection `eve`"),
        ("a", on("Hoked", "ada"), 400, "did you mean `Hooked`"),
        ("a", on("Scoped", "ada"), 400, "`scope`"),
        ("a", ada("evnts", json!(["x"])), 400, "unknown field `evnts`"),
        ("a", ada("events", json!([])), 400, "selects nothing"),
        ("a", ada("scope", json!("88")), 400, "only to a listen with `edge`"),
        ("a", ada("group", json!("customer")), 400, "did you mean `customers`"),
        (
            "a",
            ada("fire", json!({"url": "http://127.0.0.1:1", "secretEnv": "NOT_SET"})),
            400,
            "is not set",
        ),
        ("a", ada("name", json!("b")), 400, "differs from the path"),
        ("a", ada("config", json!({"x": "y".repeat(20_000)})), 413, "larger"),
        ("a", fired_group, 400, "conflicts with `fire`"),
        ("a%2Fb", on("Hooked", "ada"), 400, "letters, digits"),
        ("declared", on("Hooked", "ada"), 409, "lf.yaml"),
        ("customers", on("Hooked", "ada"), 409, "lf.yaml"),
    ];
    for (name, listen, status, problem) in cases {
        assert_mentions(try_put(&host, name, &listen).expect(status).json(), &[problem]);
    }
    host.request("DELETE", "/v1/listens/declared", "").expect(409);
    assert_eq!(get(&host, "/v1/listens"), json!({"listens": []}));
}

#[test]
fn a_listens_values_are_not_expanded_and_its_connection_is_chosen_once() {
    let (shop, project) = desk_of_two("");
    let project = project.env("HIDDEN", "the-hosts-own");
    project.lf("credential update ada --default").exits(0);
    let host = project.up();
    let filter = json!({"text": "${HIDDEN}", "id": "007", "n": 1.5, "none": null});

    let created = put(&host, "a", json!({"module": "shop", "edge": "Hooked", "filter": filter}));
    project.lf("credential update bob --default").exits(0);
    project.lf("reload").exits(0);

    assert_eq!(created["using"], "ada");
    let repeated = put(&host, "a", json!({"module": "shop", "edge": "Hooked", "filter": filter}));
    assert_eq!(repeated["using"], "ada");
    assert_eq!(shop.calls(ENSURE)[0]["filter"], filter);
    assert!(callers(&shop, ENSURE).iter().all(|caller| caller == "ada"));
}

#[test]
fn a_repeated_post_changes_nothing_and_a_put_replaces() {
    let (shop, project) = desk_of_two("");
    let host = project.up();
    let named =
        |using: &str| json!({"name": "a", "module": "shop", "using": using, "edge": "Hooked"});
    let first = post(&host, "/v1/listens", named("ada"));

    assert_eq!(post(&host, "/v1/listens", named("ada")), first);
    host.request("POST", "/v1/listens", &named("bob").to_string()).expect(409);
    let narrowed = super::with(named("ada"), "/where", json!({"Body": "x"}));
    assert_eq!(put(&host, "a", narrowed)["createdAt"], first["createdAt"]);
    assert_eq!(put(&host, "a", named("bob"))["using"], "bob");

    assert_eq!(callers(&shop, ENSURE), ["ada", "bob"]);
    assert_eq!(callers(&shop, REMOVE), ["ada"]);
    let unnamed = post(&host, "/v1/listens", on("Pushed", "ada"));
    assert_mentions(&unnamed["name"], &["lsn_"]);
}

#[test]
fn listens_are_listed_in_pages_with_or_without_a_host() {
    let (_shop, project) = desk_of_two("");
    let host = project.up();
    for (name, using) in [("c", "ada"), ("a", "ada"), ("b", "bob"), ("d", "ada")] {
        put(&host, name, on("Pushed", using));
    }

    let first = get(&host, "/v1/listens?using=ada&limit=2");
    assert_eq!((names(&first), &first["next"]), (vec!["a", "c"], &json!("c")));
    let last = get(&host, "/v1/listens?using=ada&limit=2&after=c");
    assert_eq!((names(&last), last.get("next")), (vec!["d"], None));
    assert!(names(&get(&host, "/v1/listens?module=other")).is_empty());

    project.lf("down").exits(0);
    project.lf("listens delete c").exits(0);
    assert_mentions(project.lf("listens delete c").exits(1).stderr, &["no created listen `c`"]);
    assert_eq!(names(&project.lf("listens list --json").exits(0).json()), ["a", "b", "d"]);
    assert_mentions(
        project.lf("listens list --using bob").exits(0).stdout,
        &["b ", "bob", "Pushed", "pull"],
    );
}

#[test]
fn a_connection_is_not_deleted_from_under_its_listens() {
    let (_shop, project) = desk_of_two("");
    let host = project.up();
    put(&host, "for-ada", on("Pushed", "ada"));

    let refusal = host.request("DELETE", "/v1/credentials/ada", "").expect(400);
    assert_mentions(refusal.json(), &["`for-ada`", "`lf listens list --using ada`"]);
    host.request("DELETE", "/v1/credentials/bob", "").expect(200);
    delete(&host, "for-ada");
    host.request("DELETE", "/v1/credentials/ada", "").expect(200);
}

#[test]
fn a_created_listen_fires_with_a_key_of_its_own_which_goes_with_it() {
    let (shop, app) = (Shop::plain(), Server::answering(200));
    let project = shop.project("");
    let host = project.up();
    put(&host, "a", json!({"module": "shop"}));
    emit(&host, [1]);
    let firing = json!({"module": "shop", "fire": {"url": app.url}});

    put(&host, "a", firing.clone());
    assert_eq!(numbers(&[app.receives(1)[0].json()]), [1], "what was waiting is posted");
    let key = get(&host, "/v1/listens/a/key");
    let host = host.crash(&project);
    emit(&host, [2]);

    wait_for("the second is posted", || {
        app.seen().into_iter().find(|post| numbers(&[post.json()]) == [2])
    });
    assert_eq!(get(&host, "/v1/listens/a/key"), key);
    delete(&host, "a");
    put(&host, "a", firing);
    assert_ne!(get(&host, "/v1/listens/a/key"), key);
}

#[test]
fn a_change_of_the_project_takes_no_created_listens_events() {
    let shop = Shop::plain();
    let project = shop.project("").module("text", "kind: plugin\nmodule: '@lf/text'");
    let host = project.up();
    put(&host, "a", json!({"module": "shop", "fire": {"module": "text", "plugin": "slugify"}}));

    project.write("lf.yaml", "listen: 127.0.0.1:0\nlistens: {a: {module: shop, events: [other]}}");
    assert_mentions(project.lf("reload").exits(1).stderr, &["has created a listen of this name"]);
    std::fs::remove_dir_all(project.path("externals/text")).unwrap();
    reconfigure(&project, "");
    emit(&host, [1]);

    assert_mentions(&get(&host, "/v1/listens/a")["error"], &["fire.module", "`text`"]);
    assert_eq!(numbers(&listed(&host, "listen=a&state=pending")), [1]);
    project.lf("down").exits(0);
    project.lf("up -d").exits(0);
    assert_mentions(project.lf("status").stdout, &["listen a", "fire.module", "1 created listen"]);
    project.lf("down").exits(0);
}

#[test]
fn a_renewed_claim_outlasts_its_first_lease() {
    let shop = Shop::plain();
    let project = shop.project("listens: {a: {module: shop}}");
    let host = project.up();
    emit(&host, [1, 2]);
    let held = claim(&host, "a", json!({"leaseMs": 1}));
    let renew = |receipt: &Value| {
        post(
            &host,
            "/v1/listens/a/renew",
            json!({"claims": [receipt["claim"]], "leaseMs": 3_600_000}),
        )
    };

    assert_eq!(renew(&held[0]), json!({"settled": 1}));

    assert_eq!(numbers(&claim_next(&host, "a")), [2]);
    assert_eq!(renew(&held[1]), json!({"settled": 0}), "it has been claimed again");
    assert_eq!(settle(&host, "a", "ack", &held[..1]), 1);
    assert_eq!(renew(&held[0]), json!({"settled": 0}));
}

#[test]
fn a_name_does_not_pass_one_customers_receipts_to_another() {
    let (_shop, project) = desk_of_two("listenGroups: [customers]");
    let host = project.up();
    put(&host, "x", on("Pushed", "ada"));
    put(&host, "member", super::with(on("Hooked", "ada"), "/group", "customers"));
    wake(&host, json!({"arrivals": [reply("Pushed", "a1")], "using": "ada"})).expect(202);

    try_put(&host, "x", &on("Pushed", "bob")).expect(409);
    delete(&host, "x");
    assert_mentions(
        try_put(&host, "x", &on("Pushed", "bob")).expect(409).json(),
        &["choose another name"],
    );
    put(&host, "x", on("Pushed", "ada"));

    reconfigure(&project, "");
    try_put(&host, "customers", &on("Pushed", "bob")).expect(409);
    assert!(claim(&host, "customers", json!({})).is_empty(), "its members still name it");
}

#[test]
fn customers_may_push_events_with_the_same_key() {
    let (_shop, project) = desk_of_two("listens: {all: {module: shop}}");
    let host = project.up();

    for using in ["ada", "bob", "ada"] {
        let events = json!([{"payload": {"n": 1}, "idempotencyKey": "order-1"}]);
        crate::outbound::post_to_door(&host, EMIT, json!({"events": events, "using": using}));
    }

    assert_eq!(listed(&host, "listen=all").len(), 2);
}

#[test]
fn a_provider_that_hangs_for_one_customer_holds_up_no_other() {
    let ((shop, project), gate) = (desk_of_two(""), Gate::default());
    let (host, held) = (project.up(), gate.clone());
    shop.on(ENSURE, move |_, earlier| {
        (earlier == 0).then(|| held.wait());
        ok(json!({"externalId": "sub", "secret": super::ISSUED}))
    });
    let state = |name| get(&host, &format!("/v1/listens/{name}"))["webhook"]["state"].clone();

    put(&host, "for-ada", on("Hooked", "ada"));
    put(&host, "for-bob", on("Hooked", "bob"));

    eventually("bob is subscribed", || state("for-bob") == "subscribed");
    assert_eq!(state("for-ada"), "subscribing");
    delete(&host, "for-ada");
    gate.open();
    shop.is_asked(REMOVE, 1);
    assert_eq!(callers(&shop, ENSURE), ["ada", "bob"]);
}

#[test]
fn new_customers_do_not_hurry_a_failing_subscription_of_the_project() {
    let (shop, project) =
        desk_of_two("listens: {declared: {module: shop, using: ada, edge: Hooked}}");
    shop.on(ENSURE, |_, _| failure("no seats left", false));
    let host = project.up();
    put(&host, "first", on("Pushed", "bob"));
    let before = shop.calls(ENSURE).len();

    for number in 0..30 {
        put(&host, &format!("more-{number}"), on("Pushed", "bob"));
    }

    assert!(shop.calls(ENSURE).len() < before + 10, "its pauses double, and 30 would take hours");
}

#[test]
fn a_listen_that_is_created_again_is_polled_at_once_and_from_the_start() {
    let shop = Shop::new(json!({"methods": ["poll"], "poll": {"intervalSeconds": 3600}}));
    shop.on("poll", |_, _| ok(json!({"events": [event(1)], "checkpoint": "old"})));
    let project = shop.project("");
    let host = project.up();
    put(&host, "p", json!({"module": "shop"}));
    claim_next(&host, "p");

    delete(&host, "p");
    put(&host, "p", json!({"module": "shop"}));

    assert_eq!(shop.is_asked("poll", 2)[1].get("checkpoint"), None);
}

#[test]
fn a_listen_whose_module_has_left_still_holds_its_connection_and_can_be_deleted() {
    let (_shop, project) = desk_of_two("");
    let host = project.up();
    put(&host, "for-ada", on("Pushed", "ada"));
    std::fs::remove_dir_all(project.path("externals/shop")).unwrap();
    project.rewrite_secrets("");
    reconfigure(&project, "");

    assert_mentions(&get(&host, "/v1/listens?using=ada")["listens"][0]["error"], &["no module"]);
    host.request("DELETE", "/v1/credentials/ada", "").expect(400);
    assert!(delete(&host, "for-ada"));
    host.request("DELETE", "/v1/credentials/ada", "").expect(200);
}
