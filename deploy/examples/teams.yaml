# A default class for every team, with a budget, and a class for the namespaces that an admin has labelled.
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClass
metadata:
  name: for-teams
  annotations:
    bucketwright.io/default-class: "true"
    bucketwright.io/allowed-namespaces: team-*
    bucketwright.io/max-size: 10Gi
    bucketwright.io/max-size-ceiling: 500Gi
    bucketwright.io/namespace-max-buckets: 5, team-data=50
    bucketwright.io/namespace-max-size: 100Gi, team-data=2Ti
driverName: minio.example.com
deletionPolicy: Delete
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketClass
metadata:
  name: for-archives
  annotations:
    bucketwright.io/namespace-selector: tier in (gold, silver)
driverName: minio.example.com
deletionPolicy: Retain
---
apiVersion: objectstorage.k8s.io/v1alpha1
kind: BucketAccessClass
metadata:
  name: for-teams
  annotations:
    bucketwright.io/default-class: "true"
driverName: minio.example.com
authenticationType: Key
