name: "my_module"
kind: my_kind
# Runs on the Node kit that lf carries, so there is nothing to install.
module: ./module.mjs
