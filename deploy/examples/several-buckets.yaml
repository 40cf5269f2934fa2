# One key for two buckets. The Secret has BUCKET_NAME_CHUNKS and BUCKET_NAME_RULER. Needs classes.yaml.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClaim
metadata:
  name: chunks
spec:
  bucketClassName: standard
  protocols: [S3]
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClaim
metadata:
  name: ruler
spec:
  bucketClassName: standard
  protocols: [S3]
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccess
metadata:
  name: loki
  annotations:
    bucketwright.io/further-claims: ruler
spec:
  bucketClaimName: chunks
  bucketAccessClassName: read-write
  protocol: S3
  credentialsSecretName: loki
