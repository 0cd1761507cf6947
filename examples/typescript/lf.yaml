externals: ../externals
listen: 127.0.0.1:0

listens:
  welcome: { module: acme_crm, events: [company.created] }

processes:
  build: { command: npm run build, ready: exit }
  app:
    command: node dist/app.js
    after: [build, acme_crm, text]
    ready: { log: waiting for companies }
    api: true
