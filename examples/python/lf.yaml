externals: ../externals
listen: 127.0.0.1:0

listens:
  welcome: { module: acme_crm, events: [company.created] }

processes:
  check: { command: .venv/bin/mypy --strict app.py, ready: exit }
  app:
    command: .venv/bin/python app.py
    after: [check, acme_crm, text]
    ready: { log: waiting for companies }
    api: true
