# One module. An adapter's name is the adapterType in its manifest.
name: acme_crm

# This one is carried in the lf binary. For your own, write one of these instead:
#   command: node server.mjs
#   url: https://crm.example.com/lf
module: "@lf/acme-crm"
