// Code that looks right must do what it looks like, or be refused.
#include <sstream>

#include <gmock/gmock.h>
#include <paddle_dp/custom_op.h>
#include <paddle_dp/kernel.h>
#include <paddle_dp/nn.h>

#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

TEST(Grad, OfWhatWasNotRecordedIsAnErrorButOfAConstantSlopeIsZero) {
  const Variable x = Variable::parameter(Tensor::full({1}, 2));
  EXPECT_THAT(error_of([&] { grad(grad(x * x * x, {x})[0], {x}); }), HasSubstr("without create_graph"));
  const Variable y = x * x;
  EXPECT_THAT(error_of([&] { grad(y, {x[0]}); }), HasSubstr("after the output"));
  EXPECT_EQ(grad(grad(x * 3, {x}, {.create_graph = true})[0], {x})[0].item(), 0);
}

TEST(Grad, AnOpWithoutASecondDerivativeSaysSo) {
  const Variable x = Variable::parameter(Tensor::ones({1}));
  const Variable y = record(
      "own", x.value(), {x}, [](Backward& back) { back.add(0, back.gradient().value()); }, Derivatives::first_only);
  EXPECT_EQ(error_of([&] { grad(y, {x}, {.create_graph = true})[0].backward(); }), "own has no second derivative");
}

TEST(Recompute, KeepsAGradientSparseOrAbsent) {
  Generator rng{1};
  const nn::Embedding table{100, 2, rng};
  const Variable unused = Variable::parameter(Tensor::ones({1}));
  const auto block = [=] {
    return table(Tensor::from<int64_t>({3})) + record("cut", unused.value(), {unused}, [](Backward&) {});
  };
  sum(recompute([=] { return recompute(block); })).backward();
  EXPECT_THAT(std::get<SelectedRows>(table.weight.gradient()).rows.to_vector<int64_t>(), ElementsAre(3));
  EXPECT_FALSE(unused.grad());
}

TEST(Sequential, BracesAroundAddModuleGiveTheModuleThatWasAdded) {
  struct Net : nn::Module {
    explicit Net(Generator& rng) : blocks{add_module("blocks", nn::Sequential{nn::Relu{}})} {
      blocks.append(nn::Linear{2, 2, rng});
    }
    nn::Sequential blocks;
  };
  Generator rng{1};
  const Net net{rng};
  EXPECT_THAT(net.state(), ElementsAre(Key("blocks.1.bias"), Key("blocks.1.weight")));
  EXPECT_THAT(nn::Sequential{net.blocks}.state(), ElementsAre(Key("0.1.bias"), Key("0.1.weight")));
}

TEST(Sequential, BracesNeitherSliceASubclassNorReachIntoAnotherModel) {
  struct Residual : nn::Sequential {
    using Sequential::Sequential;
    Variable operator()(const Variable& x) const { return x + Sequential::operator()(x); }
  };
  struct Net : nn::Module {
    Net() : skip{add_module("skip", Residual{nn::Relu{}})}, body(add_module("body", nn::Sequential{})) {}
    nn::Sequential backbone() const { return body; }
    nn::Sequential skip, body;
  };
  Net net;
  EXPECT_EQ(net.skip(Tensor::ones({1})).item(), 2);
  EXPECT_THAT(error_of([&] { net.skip.append(nn::Relu{}); }), HasSubstr("Use parentheses"));
  nn::Sequential classifier{net.backbone()};
  classifier.append(nn::LayerNorm{1});
  EXPECT_THAT(net.state(), testing::IsEmpty());
}

TEST(CompoundAssignment, NeverReachesAParameterThroughAnOpThatDoesNothing) {
  const Variable token = Variable::parameter(Tensor::zeros({1, 2}));
  Generator rng{1};
  const NoGrad unrecorded;
  for (Variable result : {broadcast_to(token, {1, 2}), reshape(token, {1, 2}), cast(token, float32),
                          sum_to(token, {1, 2}), repeat(token, {1, 1}), pad(token, {0, 0}, {PadMode::reflect}),
                          nn::Dropout{0, rng}(token), nn::Sequential{}(token)})
    result += 1;
  EXPECT_EQ(sum(token).item(), 0);
}

TEST(Module, ATiedWeightIsListedByItsFirstNameAndLoadsUnderAny) {
  struct Net : nn::Module {
    explicit Net(Generator& rng) { add_parameter("head", add_module("table", nn::Embedding{1, 1, rng}).weight); }
  };
  Generator rng{1};
  const Net net{rng};
  EXPECT_THAT(net.named_parameters(), ElementsAre(Key("table.weight")));
  const auto number = [](double value) { return Tensor::full({1, 1}, value); };
  net.load_state({{"head", number(2)}});
  EXPECT_EQ(net.parameters()[0].item(), 2);
  net.load_state({{"head", number(3)}, {"table.weight", number(3)}});
  EXPECT_THAT(error_of([&] {
                net.load_state({{"head", number(4)}, {"table.weight", number(5)}});
              }),
              HasSubstr("tied in the model, but different: table.weight and head"));
  EXPECT_EQ(net.parameters()[0].item(), 3);
}

TEST(Module, LoadsItsOwnTensorsUnderEachOthersNames) {
  const nn::LayerNorm norm{1};
  norm.load_state({{"weight", norm.bias.value()}, {"bias", norm.weight.value()}});
  EXPECT_THAT((std::vector{norm.weight.item(), norm.bias.item()}), ElementsAre(0, 1));
}

struct OwnSoftmax {
  static constexpr std::string_view name = "softmax";
  Tensor output;
  static void tensors(auto& self, auto&& /*reads*/, auto&& writes) { writes(self.output); }
};

void own_softmax(const OwnSoftmax& op, const Stream& /*stream*/) { op.output.fill(7); }

TEST(Primitives, OneWithATakenNameLeavesTheLibrarysAlone) {
  const KernelRegistration registration(DeviceKind::cpu, own_softmax);
  const Tensor x = Tensor::zeros({2});
  launch(OwnSoftmax{x});
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(7, 7));
  EXPECT_THAT(softmax(x).value().to_vector<float>(), ElementsAre(0.5, 0.5));
}

TEST(Copies, ThatOverlapAreRightOrRefused) {
  const Tensor a = arange(4).reshape({2, 2});
  a.copy_from(a.transpose(0, 1));
  EXPECT_THAT(a.to_vector<int64_t>(), ElementsAre(0, 2, 1, 3));
  const Tensor row = arange(2000);
  row.slice(0, 1, 1999).copy_from(row.slice(0, 0, 1999));
  EXPECT_EQ(row[-1].item(), 1998);
  a += a[0];
  EXPECT_THAT(a.to_vector<int64_t>(), ElementsAre(0, 4, 1, 5));
  EXPECT_THAT(error_of([&] { a[0].broadcast_to({2, 2}).copy_from(a); }), HasSubstr("broadcast"));
}

TEST(CompoundAssignment, RebindsAVariableAndWritesIntoTensorsAndModelState) {
  const Tensor zero = Tensor::zeros({1});
  nn::BatchNorm norm{1};
  Variable total = zero;
  total += norm.weight * 2;
  total.backward();
  EXPECT_THAT((std::vector{zero.item(), total.item(), norm.weight.grad().item()}), ElementsAre(0, 2, 2));
  EXPECT_THAT(error_of([&] { zero += norm.weight; }),
              HasSubstr("+=: writing into float32[1] on cpu in place cannot be recorded"));
  EXPECT_THAT(error_of([&] { norm.weight -= 1; }), HasSubstr("use NoGrad"));
  EXPECT_THAT(error_of([&] { arange(2) /= 2; }), HasSubstr("cannot be written into int64[2]"));
  const NoGrad unrecorded;
  norm.weight -= 0.25 * norm.weight.grad();
  norm.running_mean += 3;
  norm.running_var[0] *= 4;
  const NamedTensors state = norm.state();
  EXPECT_THAT((std::vector{state.at("weight").item(), state.at("running_mean").item(), state.at("running_var").item()}),
              ElementsAre(0.5, 3, 4));
  static_assert(!std::is_assignable_v<Variable, Variable> && !std::is_assignable_v<Tensor, Tensor>, "x[0] = y");
}

TEST(Variable, Prints) {
  std::ostringstream out;
  out << Variable::parameter(Tensor::ones({2})) * 1.5;
  EXPECT_EQ(out.str(), "requires_grad float32[2] on cpu\n[1.5, 1.5]");
}

}  // namespace
}  // namespace paddle_dp::test
