//! Serves the tests' fake browser.

mod paper;

fn main() -> std::process::ExitCode {
    paper::module().run()
}
