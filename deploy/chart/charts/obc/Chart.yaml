apiVersion: v2
name: obc
description: The CRDs of the obc API
version: 0.2.0
