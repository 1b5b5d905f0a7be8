# The server, in layers. Only the last needs gRPC, and only the last two need protobuf.
find_package(absl REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

# Memory, the store and the queue.
tilewire_library(
  server_state
  SOURCES base/errors.cc base/limits.cc memory/budget.cc memory/shared_regions.cc
          rpc/open_calls.cc scheduling/scheduler.cc store/store.cc
  PUBLIC tilewire::runtime tilewire::tensor absl::cord absl::str_format)

# Requests in, replies out.
tilewire_library(
  server_core
  SOURCES core/batch.cc core/computation.cc core/exchange.cc core/inputs.cc core/message_size.cc
          core/outputs.cc core/plan_cache.cc core/programs.cc core/read_op.cc core/resources.cc
          core/service.cc core/slabs.cc core/store_calls.cc core/task.cc core/translate.cc
  PUBLIC tilewire::server_state tilewire::program tilewire::codec tilewire::wire)
set_source_files_properties(core/resources.cc PROPERTIES COMPILE_DEFINITIONS
                                                         TILEWIRE_VERSION="${PROJECT_VERSION}")

add_executable(
  tilewire-server
  main.cc net/acceptor.cc net/listener.cc net/region_socket.cc options.cc rpc/access.cc
  rpc/endpoint.cc rpc/handlers.cc server.cc telemetry/log.cc telemetry/metrics.cc
  telemetry/process.cc)
target_link_libraries(
  tilewire-server PRIVATE tilewire::server_core tilewire::slices "${GRPC_REFLECTION}" CLI11::CLI11
                          OpenSSL::Crypto prometheus-cpp::pull spdlog::spdlog absl::synchronization)
include("${PROJECT_SOURCE_DIR}/cmake/StaticGrpc.cmake")
tilewire_link_grpc_statically(tilewire-server)
# Parsing flags takes no time, but optimizing CLI11 does.
set_source_files_properties(options.cc PROPERTIES COMPILE_OPTIONS -O0)
