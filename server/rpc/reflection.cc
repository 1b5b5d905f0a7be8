// Answers from the descriptors that are linked into the server.
#include "tilewire/server/rpc/reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "protocols/reflection.pb.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/rpc/small_request.h"

namespace tilewire::server {
namespace {

using google::protobuf::DescriptorPool;
using File = google::protobuf::FileDescriptor;
// Both versions of the protocol have the same messages on the wire.
using Request = grpc::reflection::v1::ServerReflectionRequest;
using Response = grpc::reflection::v1::ServerReflectionResponse;

constexpr std::array kServices = {"grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection",
                                  "grpc.reflection.v1alpha.ServerReflection",
                                  "inference.GRPCInferenceService", "tilewire.v1.ComputeService"};

void SetNotFound(Response& response) {
  response.mutable_error_response()->set_error_code(static_cast<int>(absl::StatusCode::kNotFound));
  response.mutable_error_response()->set_error_message("the server knows no such file or symbol");
}

// The file comes first, followed by all that it imports.
void SetFiles(Response& response, const File* file) {
  if (file == nullptr) return SetNotFound(response);
  std::vector files = {file};
  for (size_t next = 0; next < files.size(); ++next) {
    google::protobuf::FileDescriptorProto described;
    files[next]->CopyTo(&described);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(
        described.SerializeAsString());
    for (int i = 0; i < files[next]->dependency_count(); ++i) {
      const File* imported = files[next]->dependency(i);
      if (std::ranges::count(files, imported) == 0) files.push_back(imported);
    }
  }
}

Response Answer(const Request& request) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  Response response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  if (request.has_list_services()) {
    for (const char* name : kServices) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (request.has_file_by_filename()) {
    SetFiles(response, pool.FindFileByName(request.file_by_filename()));
  } else if (request.has_file_containing_symbol()) {
    SetFiles(response, pool.FindFileContainingSymbol(request.file_containing_symbol()));
  } else if (pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) != nullptr) {
    // None of the server's messages has extensions.
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    SetNotFound(response);
  }
  return response;
}

}  // namespace

bool IsReflection(std::string_view path) {
  return path == "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" ||
         path == "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
}

absl::Status ServeReflection(Rpc& rpc) {
  while (true) {
    Request request;
    TW_ASSIGN_OR_RETURN(const bool has_request, ReadSmallRequest(rpc, "reflection", request));
    if (!has_request) return absl::OkStatus();
    if (!rpc.Write(wire::Payload(Answer(request).SerializeAsString()))) {
      return absl::CancelledError();
    }
  }
}

}  // namespace tilewire::server
