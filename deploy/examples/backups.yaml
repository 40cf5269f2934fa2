# A bucket for backups that its own key can't wipe. Every version is locked for 30 days, and is removed
# 45 days after it was replaced or deleted.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClass
metadata:
  name: backups
driverName: minio.example.com
deletionPolicy: Retain
parameters:
  bucketwright.io/object-lock: governance:30d
  bucketwright.io/object-lock-ceiling: governance:365d
  bucketwright.io/lifecycle: old-versions=45d
  bucketwright.io/encryption: store
  bucketwright.io/tags: purpose=backup, team={namespace}
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccessClass
metadata:
  name: backup-writer
driverName: minio.example.com
authenticationType: Key
parameters:
  bucketwright.io/keep-versions: "true"
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClaim
metadata:
  name: backups
  annotations:
    bucketwright.io/tags: cost-center=42
spec:
  bucketClassName: backups
  protocols: [S3]
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccess
metadata:
  name: backups
spec:
  bucketClaimName: backups
  bucketAccessClassName: backup-writer
  protocol: S3
  credentialsSecretName: backups
