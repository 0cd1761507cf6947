//! A module's catalog, and the deletions that the catalog allows.

use serde_json::{Value, json};

use crate::harness::{Project, assert_mentions, assert_omits};
use crate::outbound::get;
use crate::outbound::peers::{Shop, failure, ok};

const CATALOG: &str = "/v1/modules/shop/catalog";

fn field(name: &str, kind: &str) -> Value {
    json!({"fieldId": name, "displayName": name, "kind": kind})
}

fn descriptor(id: &str, name: &str, fields: Value) -> Value {
    json!({"typeId": id, "displayName": name, "fields": fields, "references": []})
}

fn names(list: &Value, key: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

/// `Order` is deletable, `Line` does not say, and `Ghost` is not described.
fn shop(manifest: Value) -> Shop {
    let shop = Shop::new(manifest);
    let entries = json!([
        {"typeId": "t_order", "displayName": "Order", "writable": true, "readable": true,
         "fires": true, "description": "In brief."},
        {"typeId": "t_line", "displayName": "Line", "description": "Of an order."},
        {"typeId": "t_ghost", "displayName": "Ghost"},
    ]);
    shop.on("listEntryPoints", move |_, _| ok(&entries));
    shop.on("describe", |params, _| match params["typeId"].as_str().unwrap() {
        "t_order" | "Order" => ok(json!({
            "typeId": "t_order", "displayName": "Order", "deletable": true, "description": "In full.",
            "fields": [
                field("Name", "string"),
                field("Spot", "geopoint"),
                {"fieldId": "f_tags", "displayName": "Tags", "kind": "enum", "enumValues": ["new", "paid"],
                 "cardinality": "many", "required": true, "writable": true, "x-colour": "red"},
            ],
            "references": [
                {"fieldId": "e_lines", "name": "Lines", "targetTypeId": "t_line", "cardinality": "many"},
                {"fieldId": "e_drop", "targetTypeId": "t_ghost", "readable": false, "writable": true},
            ],
        })),
        "t_line" | "Line" => ok(descriptor("t_line", "Line", json!([]))),
        _ => ok("null"),
    });
    shop.on("deleteRecord", |_, _| ok("{}"));
    shop
}

#[test]
fn the_catalog_fills_in_the_protocols_defaults_and_drops_unknown_kinds() {
    let shop = shop(json!({"description": "Sells.", "subscribableEvents": ["order.paid"]}));
    let project = shop.project("");
    let host = project.up();

    let catalog = get(&host, CATALOG);

    assert_eq!([&catalog["module"], &catalog["description"]], ["shop", "Sells."]);
    assert_eq!((&catalog["events"], &catalog["plugins"]), (&json!(["order.paid"]), &json!([])));
    let types = &catalog["types"];
    assert_eq!(names(types, "displayName"), ["Order", "Line", "Ghost"]);
    assert_eq!(names(types, "description")[..2], ["In full.", "Of an order."]);
    for flag in ["readable", "writable", "fires", "deletable"] {
        assert_eq!(names(types, flag), [true, false, false], "{flag}");
    }
    let (fields, edges) = (&types[0]["fields"], &types[0]["edges"]);
    assert_eq!(names(fields, "displayName"), ["Name", "Tags"]);
    assert_eq!(names(fields, "required"), [false, true]);
    assert_eq!([&fields[1]["cardinality"], &fields[1]["x-colour"]], ["many", "red"]);
    assert_eq!(names(edges, "readable"), [true, false]);
    assert_eq!(names(edges, "writable"), [false, true]);
    assert_eq!(types[2]["fields"], json!([]));
    assert_eq!(names(types, "openFields"), [true; 3]);

    assert_eq!(project.lf("catalog shop --json").exits(0).json(), catalog);
    host.request("GET", "/v1/modules/shpo/catalog", "").expect(404);
    host.with_token(None).request("GET", CATALOG, "").expect(401);
}

#[test]
fn edges_from_stands_in_for_describe_page_by_page() {
    let shop = Shop::new(json!({"methods": ["edgesFrom"]}));
    shop.on("listEntryPoints", |_, _| ok(json!([{"typeId": "Base", "displayName": "Base"}])));
    shop.on("describe", |_, _| ok("null"));
    shop.on("edgesFrom", |params, _| {
        let (table, next) = match params["cursor"].as_u64() {
            None => ("Tasks", json!(1)),
            Some(_) => ("People", Value::Null),
        };
        let mut base = descriptor("Base", "Base", json!([field("Name", "string")]));
        base["references"] = json!([{"fieldId": table, "targetTypeId": table}]);
        ok(json!({"descriptor": base, "nextCursor": next}))
    });

    let catalog = shop.project("").lf("catalog shop --json").exits(0).json();

    assert_eq!(names(&catalog["types"][0]["fields"], "fieldId"), ["Name"]);
    assert_eq!(names(&catalog["types"][0]["edges"], "fieldId"), ["Tasks", "People"]);
    assert_eq!(shop.calls("edgesFrom")[0]["position"]["recordType"], "Base");
}

#[test]
fn the_command_reads_as_a_page() {
    let page = shop(json!({})).project("").lf("catalog shop").exits(0).stdout;

    let lines = page.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    let page = Vec::from_iter(lines).join("\n");
    let order = "Order readable, writable, deletable, fires\nIn full.\n";
    let tags = "\nTags list of enum (new | paid) required, writable";
    assert_mentions(&page, &[order, tags, "\nLines list of Line", "\ne_drop Ghost not readable"]);
    assert_omits(page, &["Spot"]);
}

#[test]
fn listenable_edges_and_the_later_kinds_of_field_are_shown() {
    let root = json!({
        "typeId": "t_order", "displayName": "Order", "collectionName": "Orders", "listenable": true,
        "delivery": "polled", "pollEverySeconds": 0.5, "identity": ["Id"], "sequenced": "arrival",
        "bounded": false, "boundedBy": ["Day"], "fires": true, "firesOn": ["order.paid"],
    });
    let fields = json!([
        {"fieldId": "Query", "displayName": "Query", "kind": "owned", "owned": {"name": "jql"}},
        {"fieldId": "Last", "displayName": "Last", "kind": "record", "mayBeAbsent": true,
         "record": {"typeId": "t_order"}},
    ]);
    let edges = json!([
        {"fieldId": "Lines", "targetTypeId": "t_order", "listenable": true, "delivery": "scope",
         "scopedBy": "Orders", "carries": ["Orders"], "version": ["At"], "capability": {"a": 1.50}},
        {"fieldId": "Notes", "targetTypeId": "t_order", "listenable": true, "bounded": false},
    ]);
    let (shop, mut entry) = (Shop::new(json!({})), root.clone());
    entry["fields"] = "a key of the module's own".into();
    let mut order = descriptor("t_order", "Order", fields.clone());
    order["references"] = edges.clone();
    shop.on("listEntryPoints", move |_, _| ok(json!([entry])));
    shop.on("describe", move |_, _| ok(&order));
    let project = shop.project("");

    let shown = project.lf("catalog shop --json").exits(0).json()["types"][0].take();
    let members = [(&fields, &shown["fields"]), (&edges, &shown["edges"])];
    let members = members.iter().flat_map(|(given, shown)| [0, 1].map(|n| (&given[n], &shown[n])));
    for (given, shown) in members.chain([(&root, &shown)]) {
        for (key, value) in given.as_object().unwrap() {
            assert_eq!(&shown[key], value, "{key}");
        }
    }
    let page = project.lf("catalog shop").exits(0).stdout;
    assert_mentions(&page, &["listenable as Orders (polled every 0.5s)", "webhook per Orders"]);
    assert_mentions(&page, &["(pushed), endless", "owned (jql)", "record (Order)", "be absent"]);
}

#[test]
fn without_a_name_every_module_is_shown_though_one_fails() {
    let project = Project::new().bundled().rogue("broken", &["warn=no database", "exit=1"]);
    let shown = || {
        let output = project.lf("catalog").exits(1);
        assert_mentions(output.stdout, &["Company", "wordCount(text: text) -> number"]);
        assert_mentions(output.stderr, &["`broken`", "no database"]);

        let catalogs = project.lf("catalog --json").exits(1).json();
        assert_eq!(names(&catalogs, "module"), ["acme_crm", "text"]);
        let plugins = &catalogs[1]["plugins"];
        assert_eq!(names(plugins, "name"), ["slugify", "word-count", "text-file"]);
        assert_eq!([&plugins[1]["camelName"], &plugins[1]["package"]], ["wordCount", "@lf/text"]);
        assert_eq!(plugins[1]["spec"]["requiredArgs"], json!(["text"]));
    };

    shown();
    let _host = project.up();
    shown();

    assert_mentions(project.lf("catalog acme_crm --using nobody").exits(1).stderr, &["`using`"]);
    project.lf("catalog --using nobody").exits(2);
}

#[test]
fn a_modules_words_cannot_drive_the_terminal() {
    const HOSTILE_TEXT: &str = "a\x1b[2J\x1b]0;title\x07\u{9b}\nforged";
    let spec = json!({"args": [HOSTILE_TEXT], "argTypes": {HOSTILE_TEXT: HOSTILE_TEXT}, "output": {"type": HOSTILE_TEXT}, "description": HOSTILE_TEXT});
    let shop = Shop::new(json!({
        "kind": "adapter", "displayName": HOSTILE_TEXT, "description": HOSTILE_TEXT, "subscribableEvents": [HOSTILE_TEXT],
        "methods": ["invokePlugin"], "plugins": {"package": "p", "plugins": [{"name": "p", "spec": spec}]},
    }));
    let mut described =
        descriptor(HOSTILE_TEXT, HOSTILE_TEXT, json!([field(HOSTILE_TEXT, "string")]));
    described["description"] = HOSTILE_TEXT.into();
    described["references"] = json!([{"fieldId": HOSTILE_TEXT, "targetTypeId": HOSTILE_TEXT, "description": HOSTILE_TEXT}]);
    shop.on("listEntryPoints", |_, _| {
        ok(json!([{"typeId": HOSTILE_TEXT, "displayName": HOSTILE_TEXT}]))
    });
    shop.on("describe", move |_, _| ok(&described));

    let page = shop.project("").env("CLICOLOR_FORCE", "1").lf("catalog").exits(0).stdout;

    assert_mentions(&page, &["a forged"]);
    assert_omits(&page, &["\x1b[2J", "\x1b]", "\x07", "\u{9b}", "\nforged", "  forged"]);
}

#[test]
fn only_a_type_that_says_deletable_is_deleted() {
    let shop = shop(json!({}));
    let project = shop.project("");
    let host = project.up();
    let delete =
        |name| host.call("shop", "deleteRecord", json!({"recordType": name, "externalId": "1"}));

    for name in ["Line", "Ghost", "Unheard"] {
        let error = delete(name).error("delete_not_declared");
        assert_eq!(error["dispatched"], false);
        assert_mentions(&error["message"], &[name, "deletable"]);
    }
    let metrics = host.request("GET", "/v1/metrics", "").body;
    assert_mentions(metrics, &[r#"outcome="delete_not_declared"} 3"#]);
    assert!(shop.calls("deleteRecord").is_empty());

    delete("Order").result();
    delete("t_order").result();
    assert_eq!(shop.calls("deleteRecord").len(), 2);
}

#[test]
fn a_type_that_cannot_be_described_is_not_deleted_and_the_failure_is_not_remembered() {
    let shop = shop(json!({}));
    let project = shop.project("");
    let host = project.up();
    let params = json!({"recordType": "Order", "externalId": "1"});
    shop.on("describe", |_, _| failure("the schema is away", true));

    host.call("shop", "deleteRecord", params.clone()).error("upstream");
    assert_mentions(host.request("GET", CATALOG, "").expect(502).body, &["the schema is away"]);
    assert!(shop.calls("deleteRecord").is_empty());

    let mut order = descriptor("t_order", "Order", json!([]));
    order["deletable"] = true.into();
    shop.on("describe", move |_, _| ok(&order));
    host.call("shop", "deleteRecord", params).result();
}
