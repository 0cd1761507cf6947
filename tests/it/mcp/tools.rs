//! Which tools there are, what they do, and how much they say.

use serde_json::{Value, json};

use super::{Agent, READ, WRITE, order, plugins, script, shop, text, with};
use crate::harness::{Project, assert_mentions};

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn only_tools_that_read_exist_by_default_and_every_hint_is_honest() {
    let project = Project::new().bundled();
    let host = project.up();
    let reads = [
        "search",
        "describe",
        "list_records",
        "find_records",
        "read_record",
        "run_read",
        "acme_crm__get_company",
        "text__slugify",
        "text__word-count",
    ];
    assert_eq!(Agent(&host, READ).names(), reads);
    let tools = Agent(&host, WRITE).tools();
    assert_eq!(tools.len(), reads.len() + 7);
    for tool in &tools {
        let (name, hints) = (tool["name"].as_str().unwrap(), &tool["annotations"]);
        let only_reads = reads.contains(&name);
        assert_eq!([&hints["readOnlyHint"], &hints["destructiveHint"]], [only_reads, !only_reads]);
        assert_eq!(hints["idempotentHint"], only_reads || name == "delete_record", "{name}");
        if !only_reads {
            assert_eq!(Agent(&host, READ).call(name, json!({}))["error"]["code"], -32602, "{name}");
        }
    }
    let create = tools.iter().find(|tool| tool["name"] == "acme_crm__create_company").unwrap();
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}},
        "required": ["name"], "additionalProperties": false});
    assert_eq!(create["inputSchema"], schema);

    let create =
        json!({"module": "acme_crm", "name": "acme_crm.create_company", "input": {"name": "V"}});
    for target in [READ, WRITE] {
        assert_eq!(
            Agent(&host, target).failure("run_read", create.clone())["error"],
            "bad_request"
        );
    }
    let companies = json!({"module": "acme_crm", "type": "Company"});
    assert_eq!(Agent(&host, READ).result("list_records", companies), json!({"records": []}));
    let plugins_only = ["search", "describe", "run_read", "text__slugify", "text__word-count"];
    assert_eq!(Agent(&host, "/mcp?module=text").names(), plugins_only);
}

#[test]
fn an_agent_finds_a_type_and_writes_and_reads_its_records() {
    let project = Project::new().bundled();
    let host = project.up();
    let agent = Agent(&host, WRITE);
    assert_eq!(
        column(&agent.result("search", json!({}))["found"], "module"),
        json!(["acme_crm", "text"])
    );
    let found = agent.result("search", json!({"query": "companies"}));
    assert!(column(&found["found"], "name").as_array().unwrap().contains(&json!("Company")));
    let described = agent.result("describe", json!({"module": "acme_crm", "name": "Company"}));
    assert_eq!(described["writableFields"]["properties"]["Name"]["type"], "string");
    assert_eq!(described["edges"][0]["name"], "Comments");

    let company = json!({"module": "acme_crm", "type": "Company"});
    let vireo = with(company.clone(), "fields", json!({"Name": "Vireo"}));
    let created = agent.result("write_record", vireo.clone());
    assert_eq!(created["outcome"], "created");
    let id = &created["record"]["id"];
    assert_eq!(agent.result("find_records", vireo)["records"][0]["id"], *id);
    let record = with(company.clone(), "id", id.clone());
    let update = |fields| with(record.clone(), "fields", fields);
    let typo = agent.failure("update_record", update(json!({"Descripton": "Robots"})));
    assert_mentions(typo, &["did you mean `Description`", "unchanged"]);
    agent.result("update_record", update(json!({"Description": "Robots"})));
    let read = agent.result("read_record", update(json!(["Description"])));
    assert_eq!(read, json!({"type": "Company", "id": id, "fields": {"Description": "Robots"}}));
    let gone = with(update(json!({"Name": "Gone"})), "id", "company-9");
    assert_eq!(agent.failure("update_record", gone)["error"], "not_found");

    let parent = json!({"type": "Company", "id": id, "edge": "Comments"});
    let comment = json!({"module": "acme_crm", "type": "Comment", "fields": {"Text": "Hello"}, "parents": [parent]});
    agent.result("write_record", comment);
    let comments = agent.result("list_records", with(record, "edge", "Comments"));
    assert_eq!(comments["records"][0]["fields"]["Text"], "Hello");
    for (arguments, word) in [
        (with(company.clone(), "module", "acme_cmr"), "did you mean `acme_crm`"),
        (with(company.clone(), "type", "Compnay"), "did you mean `Company`"),
        (with(company.clone(), "where", 1), "unknown field `where`"),
        (with(company.clone(), "limit", "many"), "limit: invalid type"),
        (with(company, "cursor", "2"), "not a `nextCursor`"),
    ] {
        assert_mentions(agent.failure("list_records", arguments), &[word]);
    }
}

#[test]
fn a_large_catalog_adds_no_tool_and_is_searched_by_the_page() {
    let spec = json!({"args": ["a"], "argTypes": {"a": "number"}, "description": "é".repeat(150)});
    let many = plugins((0..100).map(|number| (format!("job-{number}"), spec.clone())));
    let project = shop(json!({"plugins": many}), "");
    let name = |number| format!("Type{number}");
    let entry = |number| json!({"typeId": name(number), "displayName": name(number), "readable": true, "writable": true});
    script(&project, "listEntryPoints", (0..300).map(entry).collect());
    let host = project.up();
    let agent = Agent(&host, WRITE);
    assert_eq!(agent.names().len(), 9);
    assert_eq!(project.rogues.calls("shop", "listEntryPoints"), 0);

    let page = |page: usize| agent.result("search", json!({"module": "shop", "page": page}));
    assert_eq!([&page(1)["total"], &page(10)["nextPage"]], [401, 11]);
    assert_eq!(page(10)["found"][0]["description"], "é".repeat(100) + "…");
    assert_eq!(column(&page(11)["found"], "name"), json!(["job-99"]));
    assert_eq!(page(11).get("nextPage"), None);
    assert_eq!(agent.result("search", json!({"query": "type29"}))["found"][0]["name"], "Type29");
    let job = json!({"module": "shop", "name": "job-77"});
    let described = agent.result("describe", job.clone());
    assert_eq!(
        [&described["tool"], &described["input"]["properties"]["a"]["type"]],
        ["run", "number"]
    );
    assert_eq!(agent.result("run", with(job, "input", json!({"a": 1}))), json!({"text": "done"}));
}

#[test]
fn a_plugin_only_reads_if_it_says_so_and_is_free() {
    let specs = [
        ("reads", json!({"effects": {"reads": ["the web"], "writes": []}})),
        ("writes", json!({"effects": {"reads": [], "writes": ["mail"]}})),
        ("priced", json!({"effects": {"reads": []}, "priced": true})),
        ("silent", json!({"effects": {}})),
    ];
    let project =
        shop(json!({"plugins": plugins(specs.map(|(name, spec)| (name.into(), spec)))}), "");
    let host = project.up();
    let mut names = Agent(&host, READ).names();
    names.retain(|name| name.starts_with("shop__"));
    assert_eq!(names, ["shop__reads"]);
}

#[test]
fn a_plugins_own_schema_is_shown_unless_a_client_would_refuse_it() {
    let bounded = json!({"type": "object", "properties": {"n": {"type": "integer", "maximum": 9}}});
    let specs = [("a", bounded.clone()), ("b", json!({"type": "object", "required": true}))];
    let specs = specs.map(|(name, schema)| (name.into(), json!({"inputSchema": schema})));
    let project = shop(json!({"plugins": plugins(specs)}), "");
    let host = project.up();
    let schemas =
        Vec::from_iter(Agent(&host, WRITE).tools().iter().map(|tool| tool["inputSchema"].clone()));
    assert_eq!(
        schemas[schemas.len() - 2..],
        [bounded, json!({"type": "object", "properties": {}})]
    );
}

#[test]
fn a_list_comes_in_parts_that_fit_and_loses_no_record() {
    let project = shop(json!({}), "");
    let item = |id: usize| {
        let data = json!({"Note": "x".repeat(4000)});
        let identity = json!({"kind": "stable", "recordId": id.to_string(), "data": data});
        json!({"position": {"adapterType": "shop", "recordType": "Order", "identity": identity}})
    };
    let items = |ids: std::ops::Range<usize>| Vec::from_iter(ids.map(item));
    script(
        &project,
        "iterateRelatedPage",
        json!({"items": items(0..20), "nextCursor": {"at": 20}}),
    );
    let host = project.up();
    let (mut arguments, mut ids) = (json!({"module": "shop", "type": "Order"}), Vec::new());
    loop {
        let mut part = Agent(&host, READ).result("list_records", arguments.clone());
        assert!(part.to_string().len() <= 32 * 1024);
        ids.extend(column(&part["records"], "id").as_array().unwrap().clone());
        if ids.len() == 20 {
            script(&project, "iterateRelatedPage", json!({"items": items(20..22)}));
        }
        arguments["cursor"] = part["nextCursor"].take();
        if arguments["cursor"].is_null() {
            break;
        }
    }
    assert_eq!(ids, Vec::from_iter((0..22).map(|id| json!(id.to_string()))));
    let asked = project.rogues.asked("shop", "iterateRelatedPage");
    assert_mentions(asked.last().unwrap(), &[r#""cursor":{"at":20}"#]);
}

#[test]
fn a_long_record_is_cut_and_continued_with_every_digit() {
    let project = shop(json!({}), "");
    let fields = format!(r#"{{"Note":"{}","Total":12345678901234567890.10}}"#, "€".repeat(15_000));
    project.rogues.script("shop", "readRecord", format!(r#"{{"ok":true,"result":{fields}}}"#));
    let host = project.up();
    let first = Agent(&host, READ).call("read_record", order());
    let offset = text(&first, 0).len();
    assert!(offset <= 32 * 1024);
    assert_mentions(text(&first, 1), &[&format!("`offset` {offset}.")]);
    let rest = Agent(&host, READ).call("read_record", with(order(), "offset", offset));
    let whole = format!(r#"{{"type":"Order","id":"1","fields":{fields}}}"#);
    assert_eq!([text(&first, 0), text(&rest, 0)].concat(), whole);
}

#[test]
fn a_module_with_only_the_required_methods_is_read_and_written() {
    let project = shop(json!({"methods": [], "plugins": null}), "");
    script(&project, "getFieldValue", json!("urgent"));
    let identity = json!({"kind": "stable", "recordId": "1"});
    let position = json!({"adapterType": "shop", "recordType": "Order", "identity": identity});
    script(&project, "getRelated", json!([{"position": position}]));
    script(&project, "deleteRecord", json!({}));
    let host = project.up();
    let agent = Agent(&host, WRITE);
    let listed = agent.result("list_records", json!({"module": "shop", "type": "Order"}));
    assert_eq!(listed, json!({"records": [{"type": "Order", "id": "1"}]}));
    assert_eq!(agent.result("read_record", order())["fields"], json!({"Note": "urgent"}));
    assert_eq!(agent.result("delete_record", order())["outcome"], "deleted");
    assert_mentions(&project.rogues.asked("shop", "deleteRecord")[0], &["mutationContext"]);
}

#[test]
fn a_module_that_cannot_start_is_reported_and_hides_no_other() {
    let project = Project::new().bundled().rogue_with("broken", &["exit=1"], "restart: never");
    let host = project.up();
    let agent = Agent(&host, READ);
    assert!(agent.names().contains(&"text__slugify".into()));
    let found = agent.result("search", json!({"query": "slugify"}))["found"].take();
    assert_eq!(column(&found, "module"), json!(["text", "broken"]));
    assert!(found[1]["unavailable"].is_string());
}
