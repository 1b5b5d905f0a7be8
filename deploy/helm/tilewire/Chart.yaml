apiVersion: v2
name: tilewire
description: Matrix products, convolutions and ONNX models over gRPC and HTTP
type: application
version: 0.1.0
appVersion: 0.1.0
# gRPC probes
kubeVersion: ">=1.27.0-0"
