// The baseline for the wire benchmarks: gRPC's generated service with default settings, whose
// Materialize sends its operand back. It prints its address and serves until standard input ends.
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <iostream>
#include <limits>

#include "tilewire/v1/service.grpc.pb.h"

namespace {

class Echo final : public tilewire::v1::ComputeService::Service {
  grpc::Status Materialize(grpc::ServerContext* /*context*/,
                           const tilewire::v1::MaterializeRequest* request,
                           tilewire::v1::MaterializeResponse* response) override {
    *response->mutable_result() = request->x();
    return grpc::Status::OK;
  }
};

}  // namespace

int main() {
  Echo echo;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(-1);
  builder.RegisterService(&echo);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  std::cout << "127.0.0.1:" << port << "\n" << std::flush;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  server->Shutdown();
}
