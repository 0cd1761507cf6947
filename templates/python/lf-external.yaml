name: "my_module"
kind: my_kind
# Runs on the Python kit that lf carries, and in a .venv if this folder or the project has one.
module: ./module.py
