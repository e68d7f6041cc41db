# A trial MinIO: one pod on one volume, with the buckets "hilum" and "datasets".
# Its root account is the Secret hilum-s3. If there is a TLS Secret minio-tls, it serves HTTPS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: minio
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 300Gi}  # LUNA16, and its prepared scans
---
apiVersion: v1
kind: Service
metadata:
  name: minio
spec:
  selector: {app.kubernetes.io/name: minio}
  ports:
    - {name: s3, port: 9000}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: minio
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: minio}
  template:
    metadata:
      labels: {app.kubernetes.io/name: minio}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: minio
          image: minio/minio:RELEASE.2025-01-20T14-49-07Z
          command:
            - sh
            - -c
            - mkdir -p /data/hilum /data/datasets && exec minio server /data --certs-dir /certs
          env:
            - name: MINIO_ROOT_USER
              valueFrom:
                secretKeyRef: {name: hilum-s3, key: AWS_ACCESS_KEY_ID}
            - name: MINIO_ROOT_PASSWORD
              valueFrom:
                secretKeyRef: {name: hilum-s3, key: AWS_SECRET_ACCESS_KEY}
            - {name: MINIO_UPDATE, value: "off"}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_CALLHOME_ENABLE, value: "off"}
          readinessProbe:
            tcpSocket: {port: 9000}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: certs, mountPath: /certs}
            - {name: authorities, mountPath: /certs/CAs}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: minio}}
        - {name: authorities, emptyDir: {}}
        - name: certs
          secret:
            secretName: minio-tls
            optional: true
            items:
              - {key: tls.crt, path: public.crt}
              - {key: tls.key, path: private.key}
