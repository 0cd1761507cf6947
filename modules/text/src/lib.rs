//! `@lf/text`: the plugins `slugify` and `word-count`.

use lf_kit::methods::{Fields, PluginOutput};
use lf_kit::{Module, Spec};
use serde::Deserialize;
use unicode_segmentation::UnicodeSegmentation;

#[derive(Deserialize)]
struct Args {
    text: String,
}

/// The module, ready to run.
pub fn module() -> Module {
    let spec = |name, description| Spec::new(name, description).required("text", "text");
    Module::plugins("text", "@lf/text")
        .about("Text", "Small functions of text.")
        .plugin(
            spec("slugify", "The text as lower-case ASCII words joined by hyphens.")
                .returns("text"),
            |_, Args { text }| async move {
                let slug = slugify(&text);
                let data = Fields::from_iter([("value".into(), slug.as_str().into())]);
                Ok(PluginOutput { text: Some(slug), data, ..Default::default() })
            },
        )
        .plugin(
            spec("word-count", "How many words the text has, by Unicode's rules.")
                .returns("number"),
            |_, Args { text }| async move {
                let count = text.unicode_words().count();
                let data =
                    Fields::from_iter(["value", "count"].map(|key| (key.into(), count.into())));
                Ok(PluginOutput { data, ..Default::default() })
            },
        )
}

fn slugify(text: &str) -> String {
    // An apostrophe is part of its word: "don't" is one.
    let ascii = deunicode::deunicode_with_tofu(text, " ").replace('\'', "").to_ascii_lowercase();
    let words = ascii.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-")
}
