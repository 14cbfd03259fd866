apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shop
spec:
  # Only pods that have the sidecar, so that the old ones go on serving during the first rollout.
  podSelector:
    matchLabels: { app: shop, otp-sidecar: enabled }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: ingress }
      ports:
        - port: 8080
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports:
        - port: 9090
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: otp-redis
spec:
  podSelector:
    matchLabels: { app: otp-redis }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: shop, otp-sidecar: enabled }
      ports:
        - port: 6379
