use lf_kit::Result;
use lf_kit::testing::TestModule;
use serde_json::json;

use crate::module;

#[tokio::test]
async fn a_note_is_stored_and_listed_from_the_root() -> Result<()> {
    let notes = TestModule::new(module())?;
    let fields = json!({"Title": "Hello"});

    notes.call("createRecord", json!({"recordType": "Note", "fields": fields})).await?;

    assert_eq!(notes.activity().kv["note/1"], fields);
    let listed = notes.call("getRelated", json!({"fieldId": "Note"})).await?;
    let title = json!({"position": listed[0]["position"], "fieldId": "Title"});
    assert_eq!(notes.call("getFieldValue", title).await?, "Hello");
    Ok(())
}

#[tokio::test]
async fn an_update_keeps_the_fields_that_it_does_not_name() -> Result<()> {
    let notes = TestModule::new(module())?;
    notes.set_kv("note/1", json!({"Title": "Hello"}));
    let update = json!({"recordType": "Note", "externalId": "1", "fields": {"Body": "World"}});

    let updated = notes.call("updateRecord", update).await?;

    assert_eq!(updated["data"], json!({"Title": "Hello", "Body": "World"}));
    Ok(())
}

#[tokio::test]
async fn an_unknown_field_is_refused_and_nothing_is_stored() -> Result<()> {
    let notes = TestModule::new(module())?;
    let create = json!({"recordType": "Note", "fields": {"Colour": "red"}});

    let error = notes.call("createRecord", create).await.unwrap_err();

    assert_eq!(error.code, "bad_request");
    assert!(error.message.contains("fields.Colour"));
    assert!(notes.activity().kv.is_empty());
    Ok(())
}
