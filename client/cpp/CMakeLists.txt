# The C++ client. Its public headers include neither gRPC nor protobuf.
find_package(absl REQUIRED)
find_package(Threads REQUIRED)

tilewire_library(
  client
  SOURCES client.cc
          graph.cc
          model.cc
          named_ops.cc
          operation.cc
          program.cc
          requantize.cc
          tensor.cc
          tensor_view.cc
          internal/channel.cc
          internal/copy.cc
          internal/describe.cc
          internal/exchange.cc
          internal/failures.cc
          internal/files.cc
          internal/full_sockets.cc
          internal/graph_state.cc
          internal/mapping.cc
          internal/program_file.cc
          internal/replicas.cc
          internal/reports.cc
          internal/request.cc
          internal/session.cc
          internal/shared_memory.cc
          internal/transfer.cc
  PUBLIC tilewire::output Threads::Threads
  PRIVATE tilewire::slices tilewire::wire absl::cord)
