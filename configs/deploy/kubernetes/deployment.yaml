# Three workers that share a mirror and a continuous backup. To scale, change replicas.
#
#   kubectl create secret generic lifeboat --from-literal=LIFEBOAT_TOKEN=$(openssl rand -hex 16) \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: lifeboat
data:
  lifeboat.yaml: |
    http: {listen: "0.0.0.0:9480", token: "${LIFEBOAT_TOKEN}"}
    clusters:
      prod: {brokers: ["kafka.prod:9092"]}
      standby: {brokers: ["kafka.standby:9092"]}
    pipelines:
      mirror:
        shards: 6
        source: {type: kafka, cluster: prod}
        sink: {type: mirror, cluster: standby}
      backup:
        shards: 6
        source: {type: kafka, cluster: prod}
        sink: {type: backup, url: "s3://backups/prod?region=eu-west-1", keep: {within: 2d, daily: 14}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lifeboat
spec:
  replicas: 3
  # A worker whose pipelines have new settings waits until the old workers are gone.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: lifeboat}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lifeboat}
    spec:
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lifeboat
          image: registry.example.com/lifeboat:1.0.0 # build it from the Dockerfile
          args: [run, /etc/lifeboat/lifeboat.yaml, --log-format, json]
          envFrom: [{secretRef: {name: lifeboat}}]
          ports: [{name: http, containerPort: 9480}]
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: config, mountPath: /etc/lifeboat, readOnly: true}]
      volumes: [{name: config, configMap: {name: lifeboat}}]
---
# For Prometheus to find every worker, above all one that is failing.
apiVersion: v1
kind: Service
metadata:
  name: lifeboat
  labels: {app.kubernetes.io/name: lifeboat}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: lifeboat}
  ports: [{name: http, port: 9480, targetPort: http}]
