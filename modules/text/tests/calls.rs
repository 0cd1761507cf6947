//! The plugins, through `invokePlugin`.
#![cfg(test)]

use serde_json::{Value, json};

async fn invoke(name: &str, config: Value) -> Value {
    let service = lf_text::module().into_service().unwrap();
    let request = json!({"method": "invokePlugin", "params": {"name": name, "config": config}});
    let answer = service.answer(request.to_string().as_bytes(), None).await.unwrap();
    serde_json::from_slice(&answer).unwrap()
}

#[tokio::test]
async fn slugify() {
    for (text, slug) in [
        ("  Hello,  World! ", "hello-world"),
        ("Crème Brûlée, Straße", "creme-brulee-strasse"),
        ("Cre\u{300}me", "creme"),
        ("Don’t stop_2", "dont-stop-2"),
        ("Привет мир", "privet-mir"),
        ("?!", ""),
    ] {
        let answer = invoke("slugify", json!({"text": text})).await;
        assert_eq!(answer["result"], json!({"text": slug, "data": {"value": slug}}));
    }
}

#[tokio::test]
async fn word_count() {
    for (text, count) in [("", 0), ("one\ttwo\u{a0}three\n", 3), ("can't — 3.14 naïve", 3)] {
        let answer = invoke("wordCount", json!({"text": text})).await;
        assert_eq!(answer["result"], json!({"data": {"value": count, "count": count}}));
    }
}

#[tokio::test]
async fn text_file() {
    let plain = invoke("textFile", json!({"text": "é"})).await["result"].take();
    let file =
        json!({"base64": "w6k=", "name": "text.txt", "contentType": "text/plain; charset=utf-8"});
    assert_eq!(plain, json!({"files": {"value": file}}));

    let config = json!({"text": "é", "name": "e.txt", "ascii": true});
    let ascii = invoke("textFile", config).await["result"].take();
    let file = &ascii["files"]["value"];
    assert_eq!([&file["base64"], &file["name"]], ["ZQ==", "e.txt"]);
    assert_eq!(ascii["warnings"], json!(["characters outside ASCII were replaced: 1"]));
}

#[tokio::test]
async fn text_is_required() {
    for name in ["slugify", "word-count"] {
        let answer = invoke(name, json!({"text": null})).await;
        assert_eq!(answer["error"]["message"], "invokePlugin: config.text: missing");
    }
}
