# The generated messages (tilewire::proto) and, apart from them, the gRPC stubs (tilewire::stubs), so
# that code which needs only the messages does not compile gRPC's headers.
# Current releases of protobuf bring their own description, which names the libraries that they need.
find_package(Protobuf CONFIG QUIET GLOBAL)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED GLOBAL)
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(out "${PROJECT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${out}")
foreach(name tensor output ops program service)
  list(APPEND protos "${CMAKE_CURRENT_SOURCE_DIR}/tilewire/v1/${name}.proto")
  list(APPEND messages "${out}/tilewire/v1/${name}.pb.cc" "${out}/tilewire/v1/${name}.pb.h")
endforeach()
set(stubs "${out}/tilewire/v1/service.grpc.pb.cc" "${out}/tilewire/v1/service.grpc.pb.h")

add_custom_command(
  OUTPUT ${messages} ${stubs}
  COMMAND protobuf::protoc "--proto_path=${CMAKE_CURRENT_SOURCE_DIR}" "--cpp_out=${out}"
          "--grpc_out=${out}" "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}" ${protos}
  DEPENDS ${protos}
  COMMENT "Generating the wire code")

tilewire_library(proto SOURCES ${messages} PUBLIC protobuf::libprotobuf)
target_include_directories(tilewire_proto SYSTEM PUBLIC "$<BUILD_INTERFACE:${out}>")
tilewire_library(stubs SOURCES ${stubs} PUBLIC tilewire::proto PkgConfig::GRPC)

# tilewire_generate_messages(<variable> <file>...) compiles .proto files of the calling folder, and
# sets the variable to the generated sources.
function(tilewire_generate_messages variable)
  set(out "${PROJECT_BINARY_DIR}/generated")
  list(TRANSFORM ARGN REPLACE "(.*)\\.proto" "${out}/\\1.pb.cc" OUTPUT_VARIABLE sources)
  list(TRANSFORM ARGN REPLACE "(.*)\\.proto" "${out}/\\1.pb.h" OUTPUT_VARIABLE headers)
  add_custom_command(
    OUTPUT ${sources} ${headers}
    COMMAND protobuf::protoc "--proto_path=." "--cpp_out=${out}" ${ARGN}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    DEPENDS ${ARGN})
  set(${variable} ${sources} ${headers} PARENT_SCOPE)
endfunction()
