# What the server and the C++ client share. Only tilewire::slices needs gRPC.
find_package(OpenSSL REQUIRED)

tilewire_library(
  wire
  SOURCES handle.cc mapped_file.cc options.cc program_file.cc tensor.cc
  PUBLIC tilewire::output tilewire::proto
  PRIVATE OpenSSL::Crypto)
tilewire_library(
  codec
  SOURCES codec.cc fields.cc payload.cc
  PUBLIC tilewire::proto tilewire::tensor)
tilewire_library(
  slices
  SOURCES slices.cc
  PUBLIC tilewire::codec PkgConfig::GRPC)
tilewire_library(
  converter
  SOURCES converter.cc
  PUBLIC tilewire::tensor)
