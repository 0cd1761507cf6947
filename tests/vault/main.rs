//! Serves the tests' vault.

#[expect(clippy::unwrap_used, reason = "a test that breaks the vault's file should fail")]
mod safe;

fn main() -> std::process::ExitCode {
    safe::module().run()
}
