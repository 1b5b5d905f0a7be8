# The server, in layers. Only the last needs gRPC, and only the last two may include protobuf.
find_package(absl REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)

# Memory, the store and the queue.
tilewire_library(
  server_state
  SOURCES base/errors.cc base/limits.cc memory/budget.cc memory/shared_regions.cc
          rpc/open_calls.cc scheduling/scheduler.cc store/store.cc
  PUBLIC tilewire::runtime tilewire::tensor absl::cord absl::str_format)

# Checks, plans, admits, batches and runs the tasks of any front end. Of wire/, it uses only hashing.
tilewire_library(
  server_execution
  SOURCES execution/batch.cc execution/batch_run.cc execution/computation.cc execution/inputs.cc
          execution/length_groups.cc execution/plan_cache.cc execution/resources.cc
          execution/results.cc execution/slabs.cc execution/task.cc
  PUBLIC tilewire::server_state tilewire::program
  PRIVATE $<LINK_ONLY:tilewire::wire>)
set_source_files_properties(execution/resources.cc PROPERTIES COMPILE_DEFINITIONS
                                                              TILEWIRE_VERSION="${PROJECT_VERSION}")

# Protobuf and gRPC lie on the system's include path, so not linking them hides nothing. Their headers
# all include one of these few, which the two layers above find replaced by an error.
set(forbidden "${CMAKE_CURRENT_BINARY_DIR}/forbidden")
foreach(header google/protobuf/port_def.inc grpc/impl/codegen/port_platform.h
               grpc/support/port_platform.h grpcpp/impl/codegen/config.h)
  file(CONFIGURE OUTPUT "${forbidden}/${header}"
       CONTENT "#error Only a front end may include protobuf or gRPC.\n")
endforeach()
target_include_directories(tilewire_server_state BEFORE PRIVATE "${forbidden}")
target_include_directories(tilewire_server_execution BEFORE PRIVATE "${forbidden}")

# The front end for ComputeService, from serialized requests to serialized replies.
tilewire_library(
  server_service
  SOURCES service/compute_calls.cc service/exchange.cc
          service/message_size.cc service/programs.cc service/read_op.cc service/read_task.cc service/service.cc
          service/store_calls.cc service/tensors.cc service/translate.cc
  PUBLIC tilewire::server_execution tilewire::codec tilewire::wire)

add_executable(
  tilewire-server
  main.cc net/acceptor.cc net/listener.cc net/region_socket.cc options.cc rpc/dispatcher.cc
  rpc/endpoint.cc rpc/handlers.cc rpc/reflection.cc rpc/tls_files.cc rpc/tokens.cc server.cc
  telemetry/log.cc telemetry/metrics.cc telemetry/metrics_server.cc telemetry/process.cc)
target_link_libraries(
  tilewire-server PRIVATE tilewire::server_service tilewire::slices CLI11::CLI11 OpenSSL::SSL
                          PkgConfig::MICROHTTPD prometheus-cpp::core spdlog::spdlog
                          absl::synchronization)
include("${PROJECT_SOURCE_DIR}/cmake/StandardProtos.cmake")
tilewire_add_standard_protos(tilewire-server)
include("${PROJECT_SOURCE_DIR}/cmake/StaticGrpc.cmake")
tilewire_link_grpc_statically(tilewire-server)
# Parsing flags takes no time, but optimizing CLI11 does.
set_source_files_properties(options.cc PROPERTIES COMPILE_OPTIONS -O0)
