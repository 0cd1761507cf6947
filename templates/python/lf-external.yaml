name: "my_module"
kind: my_kind
# Runs on the Python kit that lf carries, and in this folder's .venv if you make one.
module: ./module.py
