// Gives each call that reaches a gRPC server a thread, and runs a handler on it.
#pragma once

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_builder.h>

#include <future>
#include <list>
#include <memory>
#include <mutex>

#include "tilewire/server/access/open_calls.h"
#include "tilewire/server/rpc/rpc.h"

namespace tilewire::server {

// It uses gRPC's generic service, which hands a call over as soon as its headers have come. For a
// generated unary method, gRPC would first buffer the whole request, also from a caller without a
// token, and would wait for ever for a caller that stalls.
class Dispatcher {
 public:
  // Takes every method that no other service of the builder has. It must outlive the server.
  Dispatcher(grpc::ServerBuilder& builder, OpenCalls& open_calls, RpcHandler handler);
  ~Dispatcher();

  // Begins to take calls, once the server has started.
  void Start();

  // Waits for the threads to end, once the server has shut down.
  void Join();

 private:
  void Work() noexcept;
  void AddThreadIfNoneIsIdle();
  void BecomeBusy();
  // False if enough threads are idle already.
  bool BecomeIdle();

  OpenCalls& open_calls_;
  const RpcHandler handler_;
  grpc::AsyncGenericService service_;
  const std::unique_ptr<grpc::ServerCompletionQueue> arrivals_;

  std::mutex mutex_;
  int idle_threads_ = 0;
  std::list<std::future<void>> threads_;
};

}  // namespace tilewire::server
