use lf_kit::Result;
use lf_kit::testing::TestModule;
use serde_json::json;

use crate::module;

#[tokio::test]
async fn it_greets_by_name() -> Result<()> {
    let plugins = TestModule::new(module())?;
    let greet = json!({"name": "greet", "config": {"name": "world"}});

    let output = plugins.call("invokePlugin", greet).await?;

    assert_eq!(output["text"], "Hello, world!");
    Ok(())
}

#[tokio::test]
async fn the_name_is_required() -> Result<()> {
    let plugins = TestModule::new(module())?;

    let error = plugins.call("invokePlugin", json!({"name": "greet"})).await.unwrap_err();

    assert_eq!(error.code, "bad_request");
    Ok(())
}
