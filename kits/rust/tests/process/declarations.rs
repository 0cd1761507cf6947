use std::time::Duration;

use lf_kit::methods::{Describe, Events, GetManifest, PluginOutput, Poll, PollEdge, Polled};
use lf_kit::protocol::PollSchedule;
use lf_kit::{Module, Spec};
use serde_json::{Value, json};

fn with_plugin(module: Module, name: &str) -> Module {
    module.plugin(Spec::new(name, "Gives what was extracted."), |ctx, _: Value| async move {
        Ok(PluginOutput { data: ctx.extracted_context().clone(), ..Default::default() })
    })
}

#[test]
fn a_module_that_breaks_the_rules_does_not_start() {
    let adapter = || Module::adapter("crm");
    let describe = |_, _: Describe| async { Ok(None) };
    let act = |_, (): ()| async { Ok(()) };
    let poll_edge = |_, _: PollEdge| async { Ok(Polled::default()) };
    let schedule = Some(PollSchedule { interval: Duration::from_secs(60) });
    for (module, named) in [
        (adapter().on(poll_edge).on(poll_edge), "\"poll\" already"),
        (adapter().on(poll_edge).declare(|manifest| manifest.poll = schedule), "handle `Poll`"),
        (Module::adapter("My CRM"), "adapterType"),
        (adapter().on(|_, _: Poll| async { Ok(Events::default()) }), "declare `poll`"),
        (adapter().on(describe).on(describe), "\"describe\" already"),
        (
            adapter().on(|_, _: GetManifest| async { Ok(Default::default()) }),
            "\"manifest\" already",
        ),
        (adapter().action("a", act).action("a", act), "action \"a\" already"),
        (with_plugin(adapter(), "a"), "plugins.package"),
        (with_plugin(with_plugin(Module::plugins("p", "@p"), "a-b"), "a_b"), "twice"),
    ] {
        let said = module.into_service().err().unwrap().to_string();
        assert!(said.contains(named), "{said}");
    }
}

#[tokio::test]
async fn an_adapter_may_have_plugins_and_fails_as_an_adapter() {
    let module = with_plugin(Module::adapter("crm").package("@crm"), "peek")
        .on(|_, _: Describe| async { Err(std::io::Error::other("down").into()) });
    let service = module.into_service().unwrap();
    let call = async |method, params| {
        let request = json!({"method": method, "params": params}).to_string();
        let answer = service.answer(request.as_bytes(), None).await.unwrap();
        serde_json::from_slice::<Value>(&answer).unwrap()
    };
    assert_eq!(call("manifest", json!({})).await["result"]["kind"], "adapter");
    let peeked = call("invokePlugin", json!({"name": "peek", "extractedContext": {"a": 1}})).await;
    assert_eq!(peeked["result"], json!({"data": {"a": 1}}));
    assert_eq!(
        call("describe", json!({"typeId": "T"})).await["error"],
        json!({"code": "adapter_error", "message": "down", "retryable": true})
    );
}
