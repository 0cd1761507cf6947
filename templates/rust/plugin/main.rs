//! A package of plugins: functions that take named arguments.

#[cfg(test)]
mod tests;

use std::process::ExitCode;

use lf_kit::methods::PluginOutput;
use lf_kit::{Ctx, Module, Result, Spec};

fn main() -> ExitCode {
    module().run()
}

fn module() -> Module {
    Module::plugins("my_module", "@local/my_module").plugin(
        Spec::new("greet", "Greets someone by name.").required("name", "text").returns("text"),
        greet,
    )
}

#[derive(serde::Deserialize)]
struct Greet {
    name: String,
}

async fn greet(_: Ctx, Greet { name }: Greet) -> Result<PluginOutput> {
    Ok(PluginOutput { text: Some(format!("Hello, {name}!")), ..Default::default() })
}
