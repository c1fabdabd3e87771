apiVersion: apps/v1
kind: Deployment
metadata:
  name: ccrwatch-review
  labels: {app.kubernetes.io/name: ccrwatch-review}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: ccrwatch-review}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ccrwatch-review}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {kubernetes.io/arch: amd64}
      containers:
        # On the pod's loopback, so only the proxy beside it can name an analyst. A service mesh that
        # forwards other pods' traffic to loopback would undo that: keep port 8464 out of it.
        - name: page
          image: ccrwatch
          args:
            - review
            - --listen=127.0.0.1:8464
            - --proxy=127.0.0.1
            - --user-header=X-Forwarded-Email
            - --host=review.example.com # the name in the analysts' address bar
          env:
            - {name: CCRWATCH_CONFIG, value: /etc/ccrwatch/ccrwatch.toml}
          # Ready even while Kafka is away, since the page then says so.
          readinessProbe:
            exec:
              command: [python, -c, "import socket; socket.create_connection(('127.0.0.1', 8464), 2)"]
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/ccrwatch, readOnly: true}
            - {name: credentials, mountPath: /etc/kafka-credentials, readOnly: true}
            - {name: tmp, mountPath: /tmp}
        - name: sign-in
          image: quay.io/oauth2-proxy/oauth2-proxy:v7.12.0
          args:
            - --provider=oidc
            - --http-address=0.0.0.0:4180
            - --upstream=http://127.0.0.1:8464/
            - --upstream-timeout=10m # a search for a chargeback file's payments
            - --request-logging=false # an address may hold a search for a card
          envFrom:
            - secretRef: {name: ccrwatch-sign-in}
          ports:
            - {name: http, containerPort: 4180}
          readinessProbe:
            httpGet: {path: /ping, port: http}
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: settings
          configMap: {name: ccrwatch-review}
        - name: credentials
          secret: {secretName: ccrwatch-review, defaultMode: 0440}
        - name: tmp
          emptyDir: {sizeLimit: 512Mi}
