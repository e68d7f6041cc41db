apiVersion: v1
kind: PersistentVolume
metadata:
  name: volume
spec:
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /var/lib/volume}
