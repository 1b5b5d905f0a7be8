# tilewire_add_standard_protos(<executable>) compiles the messages of gRPC's health and reflection
# services into a program, from the .proto files of Debian's grpc-proto. Reflection can describe only
# what is linked, and the linker would drop them from a library, since no code names most of them.
find_package(Protobuf REQUIRED)
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATHS /usr/share /usr/local/share
          PATH_SUFFIXES grpc-proto REQUIRED)

function(tilewire_add_standard_protos target)
  set(out "${PROJECT_BINARY_DIR}/generated")
  foreach(name grpc/health/v1/health grpc/reflection/v1/reflection
               grpc/reflection/v1alpha/reflection)
    add_custom_command(
      OUTPUT "${out}/${name}.pb.cc" "${out}/${name}.pb.h"
      COMMAND protobuf::protoc "--proto_path=${GRPC_PROTO_DIR}" "--cpp_out=${out}" "${name}.proto"
      DEPENDS "${GRPC_PROTO_DIR}/${name}.proto")
    target_sources(${target} PRIVATE "${out}/${name}.pb.cc" "${out}/${name}.pb.h")
    # None of this is hot, and v1alpha is marked as deprecated.
    set_source_files_properties("${out}/${name}.pb.cc" PROPERTIES COMPILE_OPTIONS
                                "-O0;-Wno-deprecated-declarations")
  endforeach()
endfunction()
