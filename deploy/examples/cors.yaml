# Two sites may call this bucket from a browser. Needs classes.yaml, with a driver that has the feature `cors`.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClaim
metadata:
  name: avatars
  annotations:
    bucketwright.io/cors: https://shop.example.com, https://admin.example.com
spec:
  bucketClassName: standard
  protocols: [S3]
