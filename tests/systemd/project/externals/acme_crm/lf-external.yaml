name: acme_crm
module: "@lf/acme-crm"
