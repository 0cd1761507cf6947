//! The example project runs as it is.

use serde_json::json;

use crate::harness::{Host, Project, assert_mentions, repository};
use crate::transports::exercise_crm;

#[test]
fn the_example_runs_the_bundled_modules() {
    let project = Project::in_folder("clone");
    let example = std::fs::read_to_string(repository("lf.yaml.example")).unwrap();
    assert_mentions(&example, &["\nlisten: 127.0.0.1:4100"]);
    project.write("lf.yaml.example", &example.replace(":4100", ":0"));
    project.copy(&repository("examples/externals"), "examples/externals");

    let host = Host::adopt(&project, project.spawn("up --config lf.yaml.example")).started();

    exercise_crm(&host.tcp);
    let claimed = host.request("POST", "/v1/listens/welcome/claim", "{}").expect(200).json();
    assert_eq!(claimed["receipts"][0]["event"]["payload"]["Name"], "Vireo Robotics");
    let params =
        json!({"name": "word-count", "config": {"text": "one two three"}, "extractedContext": {}});
    let call = format!("call --config lf.yaml.example text invokePlugin '{params}'");
    assert_mentions(project.lf(&call).exits(0).json(), &["3"]);
}
