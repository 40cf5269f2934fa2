# Helm values that stand in for driver.yaml and classes.yaml, with the driver that the image carries.
drivers:
  minio.example.com:
    source: {bundled: minio}
    config:
      endpoint: http://minio.storage:9000
    allowedHosts: ["http://minio.storage:9000"]
    # Or name a Secret of your own: `secretRef: {name: minio-admin}`.
    credentials:
      accessKeyId: ADMIN_KEY_ID
      secretAccessKey: ADMIN_SECRET

bucketClasses:
  standard:
    driverName: minio.example.com
    deletionPolicy: Delete

bucketAccessClasses:
  read-write:
    driverName: minio.example.com
    authenticationType: Key

# Bucketwright leaves COSI alone while an upstream COSI controller runs here. List only namespaces that no tenant can write to or create.
upstreamNamespaces: [container-object-storage-system]
