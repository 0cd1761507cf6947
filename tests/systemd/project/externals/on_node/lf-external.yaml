name: on_node
kind: plugin
module: ./module.mjs
