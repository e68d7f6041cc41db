# A trial S3 server: one SeaweedFS pod on one volume, with the buckets "hilum" and "datasets".
# Its account is the Secret hilum-s3. If there is a TLS Secret seaweedfs-tls, it serves HTTPS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: seaweedfs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 300Gi}  # LUNA16, and its prepared scans
---
apiVersion: v1
kind: Service
metadata:
  name: seaweedfs
spec:
  selector: {app.kubernetes.io/name: seaweedfs}
  ports:
    - {name: s3, port: 8333}
---
# SeaweedFS also opens a port for its own administration, which asks for no key.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: seaweedfs
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: seaweedfs}
  ingress:
    - ports: [{port: 8333}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: seaweedfs
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: seaweedfs}
  template:
    metadata:
      labels: {app.kubernetes.io/name: seaweedfs}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        # On OpenShift, remove these three.
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
      containers:
        - name: seaweedfs
          image: docker.io/chrislusf/seaweedfs:4.18
          command:
            - sh
            - -c
            - |
              until [ -e /data/has-buckets ]; do
                sleep 2
                printf 's3.bucket.create -name %s\n' hilum datasets |
                  weed shell -master=127.0.0.1:9333 | grep 'created bucket datasets' &&
                  touch /data/has-buckets
              done &
              [ ! -e /tls/tls.crt ] || set -- -s3.cert.file=/tls/tls.crt -s3.key.file=/tls/tls.key
              exec weed server -dir=/data -ip=127.0.0.1 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0 \
                -master.telemetry=false -master.electionTimeout=1s -master.volumeSizeLimitMB=1024 \
                -volume.max=1000 -volume.preStopSeconds=0 "$@"
          env:  # by key, since SeaweedFS lets anyone in if one is missing
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: hilum-s3, key: AWS_ACCESS_KEY_ID}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: hilum-s3, key: AWS_SECRET_ACCESS_KEY}
          startupProbe:
            exec: {command: [test, -e, /data/has-buckets]}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            tcpSocket: {port: 8333}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: 4, memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /tls}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: seaweedfs}}
        - {name: scratch, emptyDir: {}}
        - {name: tls, secret: {secretName: seaweedfs-tls, optional: true}}
