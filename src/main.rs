//! The `lf` command.

fn main() -> std::process::ExitCode {
    lf::main()
}
