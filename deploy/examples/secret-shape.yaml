# A readable bucket name, and a Secret with ready-made config files for Thanos and rclone.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClass
metadata:
  name: named
driverName: minio.example.com
deletionPolicy: Delete
parameters:
  bucketwright.io/name-prefix: "{namespace}-{claim}"
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccessClass
metadata:
  name: thanos
driverName: minio.example.com
authenticationType: Key
parameters:
  bucketwright.io/secret-template.objstore.yml: |
    type: S3
    config:
      bucket: {{ BUCKET_NAME | tojson }}
      endpoint: {{ (BUCKET_HOST ~ ":" ~ BUCKET_PORT) | tojson }}
      region: {{ AWS_REGION | tojson }}
      insecure: {{ (BUCKET_SCHEME == "http") | tojson }}
      access_key: {{ AWS_ACCESS_KEY_ID | tojson }}
      secret_key: {{ AWS_SECRET_ACCESS_KEY | tojson }}
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClaim
metadata:
  name: metrics
spec:
  bucketClassName: named
  protocols: [S3]
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccess
metadata:
  name: metrics
  annotations:
    bucketwright.io/secret-labels: app=thanos, team=platform
    # On an access, a template may only substitute.
    bucketwright.io/secret-template.rclone.conf: |
      [store]
      type = s3
      provider = Other
      endpoint = {{ AWS_ENDPOINT_URL }}
      region = {{ AWS_REGION }}
      # The key may not create buckets, which rclone would try before a copy.
      no_check_bucket = true
      access_key_id = {{ AWS_ACCESS_KEY_ID }}
      secret_access_key = {{ AWS_SECRET_ACCESS_KEY }}
spec:
  bucketClaimName: metrics
  bucketAccessClassName: thanos
  protocol: S3
  credentialsSecretName: metrics
