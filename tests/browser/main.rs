//! Serves the tests' stand-in for a browser.

mod paper;

fn main() -> std::process::ExitCode {
    paper::module().run()
}
