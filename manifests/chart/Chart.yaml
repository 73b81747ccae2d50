apiVersion: v2
name: outfitter
description: Keeps add-ons installed on a fleet of Kubernetes clusters
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
