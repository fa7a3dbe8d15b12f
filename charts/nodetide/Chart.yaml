apiVersion: v2
name: nodetide
description: Keeps Kubernetes nodes in step with the AWS and GCP machines under them
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [aws, gcp, spot, autoscaling, warm-pools]
