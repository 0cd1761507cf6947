name: on_python
kind: plugin
module: ./module.py
