// The C++ client behind the interface of drivers.py. Each line of standard input names a method and
// its arguments in JSON, and is answered by a line with the result or the error.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tilewire/client/client.h"
#include "tilewire/engine/tensor/scalar.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::test {
namespace {

using nlohmann::json;
using Answer = absl::StatusOr<json>;

Tensor Filled(int64_t bytes, float value) {
  return {std::vector<float>(bytes / 4, value), {bytes / 4}};
}

double Sum(const Tensor& tensor) {
  double sum = 0;
  for (const float value : tensor.values<float>()) sum += value;
  return sum;
}

CallOptions OptionsIn(const json& arguments) {
  CallOptions options;
  if (const json timeout = arguments.value("timeout", json()); !timeout.is_null()) {
    options.timeout = std::chrono::milliseconds(static_cast<int64_t>(timeout.get<double>() * 1000));
  }
  const json metadata = arguments.value("metadata", json());
  for (const auto& entry : metadata.items()) {
    options.metadata.emplace_back(entry.key(), entry.value().get<std::string>());
  }
  return options;
}

class Driver {
 public:
  explicit Driver(Client client) : client_(std::move(client)) {}

  Answer Do(const json& arguments) {
    const std::map<std::string, Answer (Driver::*)(const json&)> methods = {
        {"copy", &Driver::Copy},      {"work_for_minutes", &Driver::WorkForMinutes},
        {"put", &Driver::Put},        {"use", &Driver::Use},
        {"delete", &Driver::Delete},  {"load", &Driver::Load},
        {"run", &Driver::Run},        {"save", &Driver::Save},
        {"product", &Driver::Product}};
    return (this->*methods.at(arguments.at("method")))(arguments);
  }

 private:
  Answer Copy(const json& arguments) {
    CallInfo info;
    CallOptions call = OptionsIn(arguments);
    call.info = &info;
    TW_ASSIGN_OR_RETURN(const Tensor y,
                        client_.Materialize(Filled(arguments.at("size"), 1), {.call = call}));
    std::string transport = Name(info.transport);
    std::ranges::replace(transport, ' ', '_');
    return json{{"sum", Sum(y)}, {"transport", transport}, {"address", info.replica}};
  }

  Answer WorkForMinutes(const json& arguments) {
    const TensorView x = TensorView(Filled(4, 1)).Expand({2048, 1 << 21});
    TW_RETURN_IF_ERROR(client_.MatMul(x, x.T(), {.call = OptionsIn(arguments)}).status());
    return json();
  }

  Answer Put(const json& arguments) {
    TW_ASSIGN_OR_RETURN(const Resident resident,
                        client_.Put(Filled(arguments.at("size"), 1), OptionsIn(arguments)));
    residents_.insert_or_assign(resident.handle(), resident);
    return json(resident.handle());
  }

  Answer Use(const json& arguments) {
    const std::string handle = arguments.at("handle");
    TW_ASSIGN_OR_RETURN(const Resident resident, residents_.contains(handle)
                                                     ? residents_.at(handle)
                                                     : client_.LookUp(handle));
    TW_ASSIGN_OR_RETURN(const Tensor y, client_.Materialize(resident));
    return json(Sum(y));
  }

  Answer Delete(const json& arguments) {
    const std::string handle = arguments.at("handle");
    TW_ASSIGN_OR_RETURN(const bool deleted, client_.Delete(handle, OptionsIn(arguments)));
    return json(deleted);
  }

  Answer Load(const json& arguments) {
    GraphBuilder graph;
    TensorView y = graph.Input("x", DType::kFloat32, {2});
    for (int i = 0; i < arguments.at("weights").get<int>(); ++i) {
      TW_ASSIGN_OR_RETURN(const Resident weight, client_.Put(Filled(8, static_cast<float>(i + 1))));
      y = y + weight;
    }
    TW_ASSIGN_OR_RETURN(program_, client_.Load(graph, {{"y", y}}));
    return json();
  }

  Answer Run(const json& /*arguments*/) {
    TW_ASSIGN_OR_RETURN(const Program::Outputs outputs,
                        program_.value().Run({{"x", Filled(8, 0)}}));
    return json(Sum(outputs.at("y")));
  }

  Answer Save(const json& arguments) {
    TW_RETURN_IF_ERROR(program_.value().Save(arguments.at("path")));
    return json();
  }

  Answer Product(const json& arguments) {
    const TensorView x = arguments.at("dtype") == "int8" ? Tensor(std::vector<int8_t>{3, 4}, {1, 2})
                                                         : Tensor(std::vector<float>{3, 4}, {1, 2});
    ProductOptions options;
    if (const json& axis = arguments.at("bias_axis"); !axis.is_null()) {
      options.bias_axis = axis.get<int>();
    }
    if (const json& name = arguments.at("out_dtype"); !name.is_null()) {
      options.out_dtype = ParseDType(name.get<std::string>());
    }
    TW_ASSIGN_OR_RETURN(const Tensor y, client_.MatMul(x, x.T(), options));
    return json{{"dtype", Name(y.dtype())}, {"sum", ToDouble(DecodeScalar(y.data(), y.dtype()))}};
  }

  Client client_;
  std::map<std::string, Resident> residents_;
  std::optional<Program> program_;
};

absl::StatusOr<Client> Connect(const json& arguments) {
  ClientOptions options{.token = arguments.at("token"), .snapshots = arguments.at("snapshots")};
  if (const json& retries = arguments.at("retries"); !retries.is_null()) options.retries = retries;
  return Client::Connect(arguments.at("address").get<std::string>(), options);
}

void Print(const Answer& answer) {
  const absl::Status& status = answer.status();
  const json line = answer.ok() ? json{{"result", *answer}}
                                : json{{"code", absl::StatusCodeToString(status.code())},
                                       {"message", std::string(status.message())},
                                       {"request_id", RequestIdOf(status)}};
  std::cout << line << "\n" << std::flush;
}

void Serve() {
  std::string line;
  std::getline(std::cin, line);
  const absl::StatusOr<Client> client = Connect(json::parse(line));
  Print(client.ok() ? Answer(json()) : Answer(client.status()));
  if (!client.ok()) return;
  Driver driver(*client);
  while (std::getline(std::cin, line)) Print(driver.Do(json::parse(line)));
}

}  // namespace
}  // namespace tilewire::test

int main() try { tilewire::test::Serve(); } catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
