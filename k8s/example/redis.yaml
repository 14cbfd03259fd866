# One Redis, for the sidecar alone. While it is away, OTP routes answer 503 and all other traffic goes on.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: otp-redis
spec:
  serviceName: otp-redis
  selector:
    matchLabels: { app: otp-redis }
  template:
    metadata:
      labels: { app: otp-redis }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:7.4
          # Evicting a key would reset a limit.
          args:
            - --requirepass
            - $(REDIS_PASSWORD)
            - --appendonly
            - "yes"
            - --maxmemory
            - 256mb
            - --maxmemory-policy
            - noeviction
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: otp-sidecar, key: redis-password }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: 6379 }
          # Twice maxmemory, since Redis forks to rewrite its log.
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: otp-redis
spec:
  selector: { app: otp-redis }
  ports:
    - { name: redis, port: 6379 }
