apiVersion: apps/v1
kind: Deployment
metadata:
  name: ccrwatch
  labels: {app.kubernetes.io/name: ccrwatch}
spec:
  replicas: 2
  # A new worker is ready for a moment before its partitions arrive; this waits until it has restored them.
  minReadySeconds: 20
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: ccrwatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ccrwatch}
    spec:
      # A Service called ccrwatch-kafka would otherwise set CCRWATCH_KAFKA_PORT, which reads as a setting.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # The architecture that the image was built for: amd64 or arm64.
      nodeSelector: {kubernetes.io/arch: amd64}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ccrwatch}
      containers:
        - name: worker
          image: ccrwatch
          args: [run]
          env:
            - {name: CCRWATCH_CONFIG, value: /etc/ccrwatch/ccrwatch.toml}
            - name: CCRWATCH_INSTANCE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          # A stopped partition follows its owner, so with plain /readyz it would block every rollout.
          readinessProbe:
            httpGet: {path: "/readyz?exclude=stopped", port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          # No CPU limit: throttling would only stretch open transactions.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/ccrwatch, readOnly: true}
            - {name: credentials, mountPath: /etc/kafka-credentials, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: ccrwatch}
        - name: credentials
          secret: {secretName: ccrwatch-worker, defaultMode: 0440}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
