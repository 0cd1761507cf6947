name: "my_module"
kind: my_kind
# lf builds nothing: run `cargo build` here first. To deploy, add --release and name target/release.
command: target/debug/my_module-module
# `lf up --watch` restarts the module after each build.
watch: [target/debug/my_module-module]
