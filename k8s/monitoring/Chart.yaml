apiVersion: v2
name: otp-sidecar-monitoring
description: Alert rules, a PodMonitor and a Grafana dashboard for otp-sidecar, for prometheus-operator
version: 0.1.0
