apiVersion: v2
name: cosi-v1alpha2
description: The CRDs of the cosi-v1alpha2 API
version: 0.2.0
