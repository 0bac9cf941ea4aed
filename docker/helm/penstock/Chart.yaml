apiVersion: v2
name: penstock
description: Feeds cameras and sensors through GPUs and turns them into records, one shard a pod.
version: 0.1.0
appVersion: 0.1.0
# Pods learn their ordinal from the label apps.kubernetes.io/pod-index.
kubeVersion: ">=1.28.0-0"
