apiVersion: v2
name: cosi-v1alpha1
description: The CRDs of the cosi-v1alpha1 API
version: 0.2.0
