# Every replica mounts this claim, from whichever node it runs on. With ReadWriteOnce, the pods of a second node would
# never start. Bind it to a volume that holds the folder `bundle` and that many nodes can read, such as an NFS export.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: affineur-models}
spec:
  accessModes: [ReadOnlyMany]
  storageClassName: ""
  volumeName: your-volume
  resources:
    requests: {storage: 2Gi}
