# An application of a core, a replica set, two actors and a pool. `make build` puts
# roost-counter in .bin/, which has to be on the server's PATH.
kind: Application
metadata:
  name: shop
spec:
  core: gateway
  components:
    - {kind: replicaset, name: packers}
    - {kind: pool, name: tills}
  selector:
    matchLabels:
      app: shop
---
kind: Executable
metadata:
  name: gateway
spec:
  executablePath: roost-counter
  env:
    - name: HOST
      value: '{{addressForServing "http"}}'
    - name: PORT
      value: '{{portForServing "http"}}'
  healthProbes:
    - name: answers
      httpProbe:
        url: /
      schedule:
        interval: 1s
---
kind: ReplicaSet
metadata:
  name: packers
spec:
  replicas: 2
  restartPolicy: ON_FAILURE
  template:
    spec:
      executablePath: sleep
      args: ["86400"]
---
kind: Template
metadata:
  name: cart
spec:
  access: PUBLIC
  idle:
    suspendAfter: 5m
  executable:
    executablePath: roost-counter
---
kind: Actor
metadata:
  name: cart-1
  labels:
    app: shop
spec:
  template: cart
---
kind: Actor
metadata:
  name: cart-2
  labels:
    app: shop
spec:
  template: cart
---
kind: Pool
metadata:
  name: tills
spec:
  minCount: 2
  maxCount: 4
