# Selects every pod, so whatever no policy here allows is refused.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: admin
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: holdfast}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {holdfast-admin: "true"}
      ports:
        - port: admin
---
# Clients may come from anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: edge
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: edge}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: http
---
# Only edges call dispatchers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dispatch
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: dispatch}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: holdfast}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [edge]}
      ports:
        - port: grpc
---
# Every role calls the shards, and they hand slots to each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: session
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: session}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: holdfast}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [edge, dispatch, auth, session]}
      ports:
        - port: grpc
---
# Every role calls auth, and the members of an auth group call each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: auth
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: auth}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: holdfast}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [edge, dispatch, auth, session]}
      ports:
        - port: grpc
