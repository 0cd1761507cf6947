//! A package with one plugin.

use std::process::ExitCode;

use lf_kit::methods::PluginOutput;
use lf_kit::{Module, Spec};

#[derive(serde::Deserialize)]
struct Args {
    name: String,
}

fn main() -> ExitCode {
    let spec =
        Spec::new("say-hello", "Greets someone by name.").required("name", "text").returns("text");
    Module::plugins("greet", "@acme/greet")
        .plugin(spec, |_ctx, Args { name }| async move {
            Ok(PluginOutput { text: Some(format!("Hello, {name}!")), ..Default::default() })
        })
        .run()
}
