apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels:
    otp-sidecar: enabled
spec:
  template:
    spec:
      # Covers the sleep below, 30 s for the app's own stop, and the sidecar's shutdown.timeout.
      terminationGracePeriodSeconds: 60
      containers:
        - name: shop
          # However your app is told to listen on loopback, so that nothing gets round the sidecar.
          env:
            - { name: HOST, value: 127.0.0.1 }
          # The name moves to the sidecar's port. The Service and the app's probes follow it, pod by pod.
          ports:
            - { containerPort: 3000, $patch: delete }
            - { name: http, containerPort: 8080 }
          # The app serves on while the pod is taken out of the Service.
          lifecycle:
            preStop:
              sleep: { seconds: 10 }
