# Files that anyone may read, and a key that reaches only uploads/. Needs classes.yaml.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClass
metadata:
  name: may-be-public
driverName: minio.example.com
deletionPolicy: Delete
parameters:
  bucketwright.io/public-read-ceiling: "true"
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClaim
metadata:
  name: assets
  annotations:
    bucketwright.io/public-read: "true"
    bucketwright.io/lifecycle: |
      prefix=uploads/tmp/ expire=1d
spec:
  bucketClassName: may-be-public
  protocols: [S3]
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccess
metadata:
  name: assets
  annotations:
    bucketwright.io/prefix: uploads/
spec:
  bucketClaimName: assets
  bucketAccessClassName: read-write
  protocol: S3
  credentialsSecretName: assets
