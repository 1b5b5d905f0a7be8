# The server, in layers. Only the last needs gRPC, and the first two may not include protobuf.
find_package(absl REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)

# Memory, the store and the queue.
tilewire_library(
  server_state
  SOURCES access/open_calls.cc base/errors.cc base/limits.cc memory/budget.cc
          memory/shared_regions.cc scheduling/scheduler.cc store/store.cc
  PUBLIC tilewire::runtime tilewire::tensor absl::cord absl::str_format)

# Checks, plans, admits, batches and runs the tasks of any front end. Of wire/, it uses only hashing.
tilewire_library(
  server_execution
  SOURCES execution/batch.cc execution/batch_run.cc execution/computation.cc execution/inputs.cc
          execution/length_groups.cc execution/plan_cache.cc execution/resources.cc
          execution/results.cc execution/slabs.cc execution/task.cc models/catalog.cc
          models/model.cc telemetry/model_activity.cc
  PUBLIC tilewire::server_state tilewire::program prometheus-cpp::core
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
  SOURCES service/compute_calls.cc service/exchange.cc service/list_calls.cc service/message_size.cc
          service/programs.cc service/read_op.cc service/read_task.cc service/service.cc
          service/store_calls.cc service/tensors.cc service/translate.cc
  PUBLIC tilewire::server_execution tilewire::codec tilewire::wire)

# The same for the Open Inference Protocol, in protobuf and in JSON.
tilewire_generate_messages(inference protocols/inference.proto)
tilewire_library(inference_proto SOURCES ${inference} PUBLIC tilewire::proto)
tilewire_library(
  server_inference
  SOURCES inference/grpc_calls.cc inference/infer.cc inference/json_reply.cc
          inference/json_request.cc inference/metadata.cc
  PUBLIC tilewire::server_service tilewire::inference_proto
  PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson)

tilewire_library(server_log SOURCES telemetry/log.cc PUBLIC absl::str_format PRIVATE spdlog::spdlog)

# Turns the files of the model folder into the models of the catalog.
tilewire_library(
  server_loading
  SOURCES loading/conversions.cc loading/folder.cc loading/read_model.cc loading/settings.cc
          loading/warm_up.cc loading/watcher.cc
  PUBLIC tilewire::server_service
  PRIVATE tilewire::converter tilewire::server_log simdjson::simdjson)

# Sockets, and what a caller passes through on any of them.
tilewire_library(
  server_access
  SOURCES access/call_handler.cc access/tls_files.cc access/tokens.cc net/acceptor.cc
          net/listener.cc net/region_socket.cc telemetry/metrics.cc telemetry/process.cc
  PUBLIC tilewire::server_execution tilewire::server_log tilewire::wire OpenSSL::SSL)

file(READ http/status_page.html page)
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/generated/status_page.html.inc"
     CONTENT "R\"html(@page@)html\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS http/status_page.html)
tilewire_library(
  server_http
  SOURCES http/connection.cc http/http.cc http/http_server.cc http/routes.cc http/socket.cc
          http/status_page.cc
  PUBLIC tilewire::server_access tilewire::server_inference
  PRIVATE Boost::headers nlohmann_json::nlohmann_json)

# Reflection can describe only what is linked, and the linker would drop these from a library.
tilewire_generate_messages(standard protocols/health.proto protocols/reflection.proto
                           protocols/reflection_alpha.proto)
add_library(tilewire_standard_protos OBJECT ${standard})
target_link_libraries(tilewire_standard_protos PUBLIC tilewire::proto)
add_executable(
  tilewire-server
  main.cc options.cc rpc/dispatcher.cc rpc/endpoint.cc rpc/handlers.cc rpc/health.cc
  rpc/library_logs.cc rpc/reflection.cc server.cc start_up_log.cc state_samples.cc)
target_link_libraries(
  tilewire-server PRIVATE tilewire::server_http tilewire::server_loading tilewire::slices
                          tilewire_standard_protos CLI11::CLI11 absl::synchronization)
include("${PROJECT_SOURCE_DIR}/cmake/StaticGrpc.cmake")
tilewire_link_grpc_statically(tilewire-server)
# These take no time to run, but long to optimize.
set_source_files_properties(options.cc http/status_page.cc ${standard} PROPERTIES COMPILE_OPTIONS -O0)
