apiVersion: v2
name: meris-agent
description: Lends each node's GPUs to the Meris service
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.22.0-0"
