# A tenant, a template and an actor. `make build` puts roost-counter in .bin/,
# which has to be on the server's PATH.
kind: Tenant
metadata:
  name: acme
---
kind: Template
metadata:
  tenant: acme
  name: counter
spec:
  access: PUBLIC
  idle:
    suspendAfter: 5m
  executable:
    executablePath: roost-counter
---
kind: Actor
metadata:
  tenant: acme
  name: a1
  labels:
    plan: free
spec:
  template: counter
