name: "my_module"
kind: my_kind
# Node 22.18 or later runs TypeScript as it is, so there is nothing to build or install.
module: ./module.ts
