//! The Node and Python kits fill the `secrets` and `wake` slots. The other tests use the Rust kit.

use super::keyed;
use crate::harness::{Project, assert_mentions};

const NODE: &str = r#"
import { defineModule } from "@lf/kit";
const refuse = () => ({ kind: "read_only", reason: "it is code" });
const secrets = {
  "secrets.list": () => [{ ref: "alice", external: "shop", binding: { credential: "api" }, version: "v1" }],
  "secrets.resolve": ({ ref }) => (ref === "alice" ? { fields: { key: "from-code" }, version: "v1" } : null),
  "secrets.writeBack": () => ({ kind: "missing" }),
  "secrets.lock": () => ({ token: "t" }),
  "secrets.unlock": () => null,
  ...Object.fromEntries(["create", "replace", "delete", "assertWritable"].map((name) => [`secrets.${name}`, refuse])),
};
const wake = { "wake.now": () => {}, "wake.at": () => {} };
export default defineModule({ name: "mine", slot: "SLOT", methods: SLOT });
"#;

const PYTHON: &str = r#"
from lf_kit import Module
module = Module("mine", slot="SLOT")
secrets = {
    "list": [{"ref": "alice", "external": "shop", "binding": {"credential": "api"}, "version": 1}],
    "resolve": {"fields": {"key": "from-code"}, "version": 1},
    "writeBack": {"kind": "missing"},
    "lock": {"token": "t"},
    "unlock": None,
} | dict.fromkeys(["create", "replace", "delete", "assertWritable"], {"kind": "read_only", "reason": "it is code"})
wake = {"now": None, "at": None}
for name, result in SLOT.items():
    module.method("SLOT." + name)(lambda params, ctx, result=result: result)
if __name__ == "__main__":
    module.run()
"#;

fn fills_both_slots(file: &str, source: &str) {
    let mut project = Project::new()
        .config("core: {secrets: my_secrets, wake: my_wake}")
        .declaring("shop", keyed());
    for slot in ["secrets", "wake"] {
        project.write(&format!("externals/my_{slot}/{file}"), &source.replace("SLOT", slot));
        project = project.module(&format!("my_{slot}"), &format!("kind: core\nmodule: ./{file}"));
    }
    let host = project.up();

    assert_eq!(host.credential_of("shop")["key"], "from-code");
    assert_mentions(project.lf("credential delete alice").exits(1).stderr, &["it is code"]);
    host.wait_for_state("my_wake", "ready");
    assert_mentions(project.lf("conformance my_wake").exits(0).stdout, &["wake-at"]);
}

#[test]
#[ignore = "needs node"]
fn node_fills_both_slots() {
    fills_both_slots("main.mjs", NODE);
}

#[test]
#[ignore = "needs python3"]
fn python_fills_both_slots() {
    fills_both_slots("main.py", PYTHON);
}
