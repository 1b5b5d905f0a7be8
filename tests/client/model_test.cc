// Models that a server serves by name.
#include <gmock/gmock.h>

#include <filesystem>

#include "tilewire/client/client.h"
#include "tilewire/tests/client/server_process.h"
#include "tilewire/tests/client/values.h"

namespace tilewire::test {
namespace {

TEST(ServedModels, AreListedAndRunByNameAndVersion) {
  const TemporaryFolder folder;
  for (const int version : {2, 3}) {
    GraphBuilder g;
    const TensorView y =
        g.Input("x", DType::kFloat32, {"batch"}) * Make({1}, {static_cast<float>(version)});
    const std::string place = folder / ("scale/" + std::to_string(version));
    std::filesystem::create_directories(place);
    const Program program = Must(ServerProcess::Shared().Connect().Load(g, {{"y", y}}));
    ASSERT_TRUE(program.Save(place + "/model.tw").ok());
  }
  const ServerProcess server({"--model-dir", folder / ""});
  const Client client = server.Connect();

  const std::vector<ModelInfo> models = Must(client.ListModels());
  ASSERT_EQ(models.size(), 2);
  EXPECT_EQ(models[1].version, 3);
  EXPECT_EQ(models[1].state, ModelInfo::State::kReady);
  EXPECT_THAT(models[1].inputs.at(0).axis_names, testing::ElementsAre("batch"));

  const NamedTensors inputs = {{"x", Make({2}, {1, 10})}};
  CallInfo info;
  EXPECT_THAT(Values(Must(client.Model("scale").Run(inputs, {.call = {.info = &info}})).at("y")),
              testing::ElementsAre(3, 30));
  EXPECT_EQ(info.model_version, 3);
  EXPECT_THAT(Values(Must(client.Model("scale", 2).Run(inputs)).at("y")),
              testing::ElementsAre(2, 20));
  EXPECT_TRUE(absl::IsNotFound(client.Model("scale", 4).Run(inputs).status()));
  EXPECT_THAT(client.Model("scale").Run({}), IsRefused("x"));
}

}  // namespace
}  // namespace tilewire::test
