# Ray's metrics ports ask for no token. Other pods may reach only the Jobs API, which does.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "STUDY_NAME"
spec:
  podSelector:
    matchLabels:
      app: "STUDY_NAME"
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app: "STUDY_NAME"
    - ports:
        - {protocol: TCP, port: 8265}
