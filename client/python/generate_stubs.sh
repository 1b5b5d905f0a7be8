#!/bin/sh
# Regenerates tilewire/v1 from proto/. Run it after every change to a .proto file.
#
# The stubs are checked in so that installing needs no protoc. They come from Debian 12's protoc
# and gRPC plugin because generated code only loads in runtimes at least as new as its generator.
set -eu
cd "$(dirname "$0")"
protoc --proto_path=../../proto --python_out=. --pyi_out=. ../../proto/tilewire/v1/*.proto
protoc --proto_path=../../proto --plugin="protoc-gen-grpc=$(command -v grpc_python_plugin)" \
  --grpc_out=. ../../proto/tilewire/v1/service.proto
