"""The generated messages and gRPC stubs of the wire contract."""
