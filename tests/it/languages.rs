//! Modules written from the protocol alone, with no kit.

use serde_json::json;

use crate::harness::{Project, assert_mentions, in_parallel, repository};

fn with_fixture(name: &str) -> Project {
    let project = Project::new();
    project.copy(&repository(&format!("tests/fixtures/{name}")), &format!("externals/{name}"));
    project
}

#[test]
#[ignore = "needs node"]
fn a_node_adapter_runs() {
    let project = with_fixture("notes");
    let host = project.up();
    let context =
        json!({"source": {"type": "structured_input"}, "occurredAt": "2026-10-07T09:54:31Z"});

    assert_eq!(host.call("notes", "listEntryPoints", json!({})).result()[0]["typeId"], "Note");
    in_parallel(16, |n| {
        let text = format!("café {n}");
        let params =
            json!({"recordType": "Note", "fields": {"Text": text}, "mutationContext": context});
        let created = host.call("notes", "createRecord", params).result();
        let identity = json!({"kind": "stable", "recordId": created["externalId"]});
        let position = json!({"adapterType": "notes", "recordType": "Note", "identity": identity});
        let params = json!({"position": position, "fieldId": "Text"});
        assert_eq!(host.call("notes", "getFieldValue", params).result(), text);
    });
    project.lf("restart notes").exits(0);
    assert_mentions(
        project.lf(r#"call notes describe '{"typeId":"Note"}'"#).exits(0).stdout,
        &["Text"],
    );
}

/// The module never flushes its `listening` line, and its server is `http.server` as it comes.
#[test]
#[ignore = "needs python3"]
fn a_python_plugin_runs() {
    let project = with_fixture("shout");
    let host = project.up();
    let invoke = |config| {
        let params = json!({"name": "shout", "config": config, "extractedContext": {}});
        host.call("shout", "invokePlugin", params)
    };

    in_parallel(64, |n| {
        let result = invoke(json!({"text": format!("café {n}")})).result();
        assert_eq!(result["text"], format!("CAFÉ {n}"));
    });
    assert_mentions(invoke(json!({"text": 7})).error("bad_request"), &["config.text"]);
}
