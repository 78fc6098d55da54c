# A web server on a free port, and two clients that find it.
kind: ReplicaSet
metadata:
  name: clients
spec:
  replicas: 2
  restartPolicy: ON_FAILURE
  template:
    spec:
      executablePath: sh
      args: [-c, 'while echo "client {{.Replica}} would call $WEB"; do sleep 60; done']
      env:
        - name: WEB
          value: 'http://{{addressFor "web"}}:{{portFor "web"}}'
---
kind: Executable
metadata:
  name: web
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
