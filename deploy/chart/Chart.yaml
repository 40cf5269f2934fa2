apiVersion: v2
name: bucketwright
description: Provisions object-storage buckets through sandboxed WebAssembly drivers
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [cosi, object-storage, s3, webassembly]
# Each holds one API's CRDs. Helm installs a crds/ folder before any template and never deletes what is in it; being a
# subchart is what lets a value switch such a folder off.
dependencies:
  - {name: cosi-v1alpha1, version: 0.2.0, condition: cosi-v1alpha1.installCRDs}
  - {name: cosi-v1alpha2, version: 0.2.0, condition: cosi-v1alpha2.installCRDs}
  - {name: obc, version: 0.2.0, condition: obc.installCRDs}
