apiVersion: v2
name: otp-sidecar
description: Runs an app behind otp-sidecar, or adds the sidecar to a chart of your own
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
