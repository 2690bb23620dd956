#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include <fstream>
#include <future>

#include <gmock/gmock.h>
#include <paddle_dp/custom_op.h>
#include <paddle_dp/lora.h>
#include <paddle_dp/onnx_mapping.h>
#include <paddle_dp/sequence.h>

#include "imperative/ops/support.h"
#include "tests/imperative/export_cases.h"
#include "tests/support/errors.h"
#include "tests/support/scratch_dir.h"

// That the files also compute the right values is for tests/peers/check_export.py, which has an engine.
namespace paddle_dp {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Model = std::function<Variable(const Variable&)>;

class Export : public testing::Test {
 protected:
  // It has passed ONNX's checker, and its shapes and types follow from its nodes.
  ::onnx::ModelProto read() const {
    ::onnx::checker::check_model(path);
    ::onnx::ModelProto model;
    std::ifstream file(path);
    EXPECT_TRUE(model.ParseFromIstream(&file));
    ::onnx::shape_inference::InferShapes(model, ::onnx::OpSchemaRegistry::Instance(), {true, 1});
    return model;
  }

  std::vector<std::string> nodes_of(const Model& function, const Shape& shape,
                                    const onnx::ExportOptions& options = {}) const {
    onnx::export_model(path, function, {"x", Tensor::ones(shape)}, options);
    const ::onnx::ModelProto model = read();
    std::vector<std::string> types;
    for (const auto& node : model.graph().node()) types.push_back(node.op_type());
    return types;
  }

  std::string refusal_of(const Model& function, const onnx::ExportOptions& options = {}) const {
    std::string error = test::error_of([&] { nodes_of(function, {2, 3}, options); });
    EXPECT_FALSE(std::filesystem::exists(path));
    return error;
  }

  test::ScratchDir folder;
  std::string path = folder / "model.onnx";
  Generator rng{1};
};

TEST_F(Export, EveryOpHasAMappingOrAReason) {
  for (const test::OpCase& op_case : test::export_cases()) {
    const std::string error = test::error_of([&] { test::export_case(path, op_case), read(); });
    const auto reason = test::refused_cases().find(op_case.name);
    EXPECT_THAT(error, HasSubstr(reason != test::refused_cases().end() ? reason->second : "no error")) << op_case;
  }
}

TEST_F(Export, NamesItsPortsAndLeavesTheirAxesOpen) {
  const auto joined = [](const std::vector<Tensor>& x) { return std::vector<Variable>{concat(x, 1), x[0]}; };
  onnx::export_function(path,
                        {{"old", Tensor::ones({1, 0, 4}), {{0, "batch"}, {1, "past"}}},
                         {"new", Tensor::ones({1, 1, 4}), {{0, "batch"}, {-2, "length"}}}},
                        joined, {.outputs = {"all", "same"}, .metadata = {{"classes", "a"}}});
  const ::onnx::ModelProto model = read();
  const auto& sizes = model.graph().output(0).type().tensor_type().shape();
  EXPECT_EQ(sizes.dim(0).dim_param(), "batch");
  EXPECT_EQ(sizes.dim(1).dim_param(), "past + length");
  EXPECT_EQ(sizes.dim(2).dim_value(), 4);
  EXPECT_EQ(model.graph().output(1).name(), "same");
  EXPECT_EQ(model.metadata_props(0).value(), "a");
}

TEST_F(Export, FoldsBatchNormsMergesAdaptersAndUsesRecurrentNodes) {
  const nn::Sequential images{nn::Conv2d{1, 2, 3, rng}, nn::BatchNorm{2}, nn::Flatten{}, nn::Linear{8, 3, rng},
                              nn::BatchNorm{3}};
  nn::add_lora(images, {}, rng);
  images.eval();
  EXPECT_THAT(nodes_of(images, {1, 1, 4, 4}), ElementsAre("Conv", "Reshape", "Gemm"));
  EXPECT_THAT(nodes_of(nn::Lstm{3, 4, rng}, {1, 5, 3}), testing::Contains("LSTM"));
  EXPECT_THAT(nodes_of(nn::Linear{3, 4, rng}, {1, 5, 3}), ElementsAre("MatMul", "Add"));
}

TEST_F(Export, StoresATiedWeightOnceAndLargeOnesOutside) {
  const Tensor table = rng.normal({100, 50}, 0, 1);
  const Model tied = [&](const Variable& x) { return linear(embedding(table, cast(x, int64).value()), table); };
  nodes_of(tied, {1, 2});
  EXPECT_NEAR(std::filesystem::file_size(path), table.bytes(), 1000);
  nodes_of(tied, {1, 2}, {.most_bytes_inside = 1000});
  EXPECT_LT(std::filesystem::file_size(path), 1000);
  EXPECT_EQ(test::read_file(path + ".data").substr(0, table.bytes()), std::string(table.data<char>(), table.bytes()));
}

Variable softsign_on_host(const Variable& x) {
  const Tensor result = x.value().clone();
  for (float& value : result.values<float>()) value /= 1 + std::abs(value);
  return result;
}

TEST_F(Export, TakesTheMappingOfAUsersOp) {
  EXPECT_THAT(refusal_of(softsign_on_host), HasSubstr("is read on the host"));
  const Model softsign = [](const Variable& x) {
    onnx::Mapping graph("softsign");
    return graph.gives(softsign_on_host(x), graph.add("Softsign", {x}));
  };
  EXPECT_THAT(nodes_of(softsign, {2, 3}), ElementsAre("Softsign"));
}

TEST_F(Export, RefusesWhatItWouldFreeze) {
  EXPECT_THAT(refusal_of([](const Variable& x) { return x / sum(exp(x)).item(); }),
              HasSubstr("from sum, is read on the host"));
  EXPECT_THAT(refusal_of([](const Variable& x) { return x * std::sqrt(x.size(0)); }),
              AllOf(HasSubstr("would be frozen"), HasSubstr("at batch = 2, but")));
  EXPECT_THAT(refusal_of([&](const Variable& x) { return x + rng.normal({3}, 0, 1); }),
              HasSubstr("add uses a constant that changes"));
  EXPECT_THAT(refusal_of([](const Variable& x) { return slice(x, 0, 0, std::min<int64_t>(x.size(0), 64)); }),
              HasSubstr("would be frozen"));
  EXPECT_THAT(refusal_of([](const Variable& x) { return x.size(0) > 3 ? sin(x) : cos(x); }),
              HasSubstr("other ops at batch = 133 than at batch = 2: first sin, in place of cos"));
  EXPECT_THAT(refusal_of([](const Variable& x) {
                return reshape(x, {2, 3});
              }),
              HasSubstr("fails at batch = 133: reshape"));
}

TEST_F(Export, RefusesWhatItCannotFollow) {
  EXPECT_THAT(refusal_of([](const Variable& x) { return map_to(float32, fn::Sin{}, x.value()); }),
              HasSubstr("the kernel 'sin' reads"));
  const Model writes_a_part = [](const Variable& x) {
    Tensor whole = Tensor::zeros({x.size(0), 5});
    whole.slice(1, 0, 3).copy_from(x.value());
    return whole;
  };
  EXPECT_THAT(refusal_of(writes_a_part), HasSubstr("is written in place"));
  const Tensor buffer = Tensor::zeros({2, 3}), row = buffer[0];
  EXPECT_THAT(refusal_of([&](const Variable& x) { return row.copy_from(max(x, 0).value()), buffer * 2; }),
              HasSubstr("is written in place"));
  const Model on_another_thread = [](const Variable& x) {
    return x - std::async(std::launch::async, [&] { return max(x, 0); }).get();
  };
  EXPECT_THAT(refusal_of(on_another_thread), HasSubstr("a constant that changes"));
  const auto first = [](const std::vector<Tensor>& x) { return std::vector<Variable>{x[0]}; };
  EXPECT_THAT(test::error_of([&] {
                onnx::export_function(path, {{"a", row}, {"b", buffer}}, first);
              }),
              HasSubstr("'batch' has the size 3 in 'a', but 2 in 'b'"));
  EXPECT_THAT(refusal_of(relu, {.outputs = {"x"}}), HasSubstr("needs a name of its own"));
  EXPECT_THAT(refusal_of(relu, {.limits = {{"lenght", {}}}}), HasSubstr("no input has such an axis"));
  EXPECT_FALSE(onnx::is_exporting());
}

}  // namespace
}  // namespace paddle_dp
