# Ray's metrics ports ask for no token. Other pods may reach only the Jobs API, which does.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: optscout
spec:
  podSelector:
    matchLabels:
      app: optscout
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app: optscout
    - ports:
        - {protocol: TCP, port: 8265}
