//! `@lf/text`: the plugins `slugify`, `word-count` and `text-file`.

use base64::prelude::{BASE64_STANDARD, Engine};
use lf_kit::methods::{Fields, InlineFile, PluginOutput};
use lf_kit::{Module, Spec};
use serde::Deserialize;
use serde_json::json;
use unicode_segmentation::UnicodeSegmentation;

#[derive(Deserialize)]
struct Args {
    text: String,
}

#[derive(Deserialize)]
struct FileArgs {
    text: String,
    name: Option<String>,
    ascii: Option<bool>,
}

/// Builds the module.
pub fn module() -> Module {
    let spec = |name, description| Spec::new(name, description).required("text", "text");
    let pure = |name, description| {
        spec(name, description).declare(|spec| spec.effects = Some(json!({ "reads": [] })))
    };
    let slug = pure("slugify", "The text as lower-case ASCII words joined by hyphens.");
    let count = pure("word-count", "How many words the text has, by Unicode's rules.");
    let file = spec("text-file", "The text as a file, in UTF-8 or spelled in ASCII.");
    let file = file.optional("name", "text").optional("ascii", "boolean");
    Module::plugins("text", "@lf/text")
        .about("Text", "Small functions of text.")
        .plugin(slug.returns("text"), |_, Args { text }| async move {
            let slug = slugify(&text);
            let data = Fields::from_iter([("value".into(), slug.as_str().into())]);
            Ok(PluginOutput { text: Some(slug), data, ..Default::default() })
        })
        .plugin(count.returns("number"), |_, Args { text }| async move {
            let count = text.unicode_words().count();
            let data = Fields::from_iter(["value", "count"].map(|key| (key.into(), count.into())));
            Ok(PluginOutput { data, ..Default::default() })
        })
        .plugin(file.returns("file"), |_, args| async { Ok(text_file(args)) })
}

fn text_file(FileArgs { mut text, name, ascii }: FileArgs) -> PluginOutput {
    let mut warnings = Vec::new();
    if ascii == Some(true) && !text.is_ascii() {
        let count = text.chars().filter(|c| !c.is_ascii()).count();
        warnings.push(format!("characters outside ASCII were replaced: {count}"));
        text = deunicode::deunicode_with_tofu(&text, "?");
    }
    let file = InlineFile {
        base64: BASE64_STANDARD.encode(text),
        name: name.or_else(|| Some("text.txt".into())),
        content_type: Some("text/plain; charset=utf-8".into()),
    };
    PluginOutput { files: [("value".into(), file)].into(), warnings, ..Default::default() }
}

fn slugify(text: &str) -> String {
    // An apostrophe does not split a word: "don't" becomes "dont".
    let ascii = deunicode::deunicode_with_tofu(text, " ").replace('\'', "").to_ascii_lowercase();
    let words = ascii.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-")
}
