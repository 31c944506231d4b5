# One server with its own disk. Push the image to your registry, name it below, and then:
#   kubectl create secret generic steelyard --from-file=cert.pem --from-file=key.pem --from-file=tokens
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: Service
metadata:
  name: steelyard
spec:
  selector: { app: steelyard }
  ports:
    - { name: grpc, port: 7411 }
    - { name: https, port: 4242 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: steelyard
spec:
  serviceName: steelyard
  # A run lives on the server that started it, so more replicas would serve only Evaluate.
  replicas: 1
  selector:
    matchLabels: { app: steelyard }
  template:
    metadata:
      labels: { app: steelyard }
    spec:
      # Kubernetes would otherwise set variables that start with STEELYARD_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: steelyard
          image: steelyard:0.2.0
          env:
            - { name: STEELYARD_HTTP, value: "0.0.0.0:4242" }
            - { name: STEELYARD_TLS_CERT, value: /secrets/cert.pem }
            - { name: STEELYARD_TLS_KEY, value: /secrets/key.pem }
            - { name: STEELYARD_TOKENS, value: /secrets/tokens }
          ports:
            - { name: grpc, containerPort: 7411 }
            - { name: https, containerPort: 4242 }
          # The server sizes its threads and its memory budget from these limits.
          resources:
            limits: { cpu: "8", memory: 16Gi }
          readinessProbe:
            httpGet: { scheme: HTTPS, port: https, path: /readyz }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { scheme: HTTPS, port: https, path: /healthz }
            timeoutSeconds: 5
            failureThreshold: 12
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: secrets, mountPath: /secrets, readOnly: true }
      volumes:
        - name: secrets
          secret: { secretName: steelyard, defaultMode: 0440 }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
