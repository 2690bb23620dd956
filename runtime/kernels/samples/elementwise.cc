#include "runtime/kernels/dropout.h"
#include "runtime/kernels/fused_map.h"
#include "runtime/kernels/lstm.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/samples/collection.h"
#include "runtime/kernels/update.h"

namespace paddle_dp::samples {
namespace {

// Those with settings get some that change the result.
const std::tuple<fn::Constant, fn::Affine, fn::DivideBy, fn::Power> set_functions{{3, 3}, {2, -1}, {3}, {3}};

template <class Function>
Function sample_function() {
  Function function{};
  const auto adopt = [&]<class Set>(const Set& set) {
    if constexpr (std::is_same_v<Set, Function>) function = set;
  };
  std::apply([&](const auto&... set) { (adopt(set), ...); }, set_functions);
  return function;
}

using Operands = std::vector<Tensor>;  // An output, then three inputs.

std::vector<Operands> map_operands(Collection& all) {
  std::vector<Operands> cases;
  const auto alike = [&](const std::function<Tensor()>& make) { cases.push_back({make(), make(), make(), make()}); };
  for (const DType dtype : floating_types) alike([&] { return all.random({3, 704}, dtype); });
  for (const DType dtype : {float16, bfloat16}) alike([&] { return all.random({3, 7}, dtype); });
  alike([&] { return all.random({1001}, float32).slice(0, 1, 1000); });
  alike([&] { return all.random({}, float32); });
  alike([&] { return all.random({0, 3}, float32); });
  const Shape shape{5, 3, 8};
  cases.push_back({all.random({5, 3, 16}, float32).slice(2, 4, 8), all.random({8}, float16).broadcast_to(shape),
                   all.random(shape, bfloat16), all.random({5, 1, 8}, float32).broadcast_to(shape)});
  cases.push_back({all.random(shape, bfloat16), all.random({5, 3, 1}, float16).broadcast_to(shape),
                   all.random({}, float32).broadcast_to(shape), all.random(shape, float32)});
  cases.push_back({all.random({3, 5, 8}, float16).transpose(0, 1), all.random({8, 3, 5}, float32).permute({2, 1, 0}),
                   all.random({5, 3, 1}, int32, 1, 3).broadcast_to(shape), all.random(shape, uint8)});
  const Tensor in_place = all.random({260}, float32);
  cases.push_back({in_place, in_place, all.random({260}, float32), in_place});
  const Tensor edges = Tensor::from<float>({0, -0.F, INFINITY, -INFINITY, NAN, 1, -1, 2});
  cases.push_back({all.random({8, 8}, float32), edges.broadcast_to({8, 8}), edges.reshape({8, 1}).broadcast_to({8, 8}),
                   edges.broadcast_to({8, 8})});
  for (const DType dtype : {int64, int32, uint8}) {
    cases.push_back({all.random({300}, dtype), all.random({300}, int64, -9, 9), all.random({300}, int32, -9, 9),
                     all.random({300}, uint8, 0, 9)});
  }
  return cases;
}

template <class Function>
void add_function(Collection& all, const std::vector<Operands>& cases) {
  for (const Operands& operands : cases) {
    if (!Function::Takes::takes_integers && !is_floating(operands[0].dtype())) continue;
    Map<Function> op{sample_function<Function>(), {}, operands[0]};
    std::copy_n(operands.begin() + 1, op.inputs.size(), op.inputs.begin());
    all.add(op);
  }
}

const std::tuple<rule::Sgd, rule::Momentum, rule::Adagrad, rule::Adam> set_rules{
    {0.1}, {0.1, 0.9, true}, {0.1, 1e-6, 0.95, 0.5}, {0.1, 1e-6, 0.9, 0.99, 0.98}};

template <class Rule>
void add_rule(Collection& all) {
  const auto target = [&](const Shape& shape, DType dtype, const Tensor& rows = {}, bool every_row = false) {
    const Tensor gradient = all.random(rows ? shape.with(0, rows.numel()) : shape, dtype);
    UpdateTarget<Rule> made{
        std::get<Rule>(set_rules), {0.5, 0.8, 0.01}, all.random(shape, dtype), {}, gradient, rows, every_row};
    for (Tensor& state : made.state) state = all.random(shape, dtype, 0.1, 1);
    return made;
  };
  const Tensor rows = Tensor::from<int64_t>({1, 2, 17, 39});
  const Tensor no_rows = rows.slice(0, 0, 0);
  for (const DType dtype : {float32, float64}) {
    all.add(Update<Rule>{{target({3000}, dtype), target({0}, dtype), target({40, 33}, dtype, no_rows),
                          target({40, 33}, dtype, rows), target({41, 33}, dtype, rows, true),
                          target({5, 3}, dtype, no_rows, true), target({}, float32)}});
  }
  Update<Rule> with_gaps{{target({40, 33}, float32, rows)}};
  with_gaps.targets[0].weight = all.random({40, 99}, float32).slice(1, 0, 33);
  all.add(with_gaps);
  for (const double scale : {0.5, std::numeric_limits<double>::quiet_NaN()}) {
    Update<Rule> gated{{target({3000}, float32)}};
    UpdateTarget<Rule>& only = gated.targets[0];
    UpdateSettings<Rule> settings{std::exchange(only.rule, {}), std::exchange(only.preparation, {})};
    only.settings = Tensor::wrap(&settings, {sizeof settings}, uint8).clone();
    only.scale = Tensor::from<double>({scale});
    only.half_weight = all.random({3000}, bfloat16);
    all.add(gated);
  }
  Update<Rule> many;
  for (int64_t i = 0; i < 60; ++i) many.targets.push_back(target({40 * i + 1}, float32));
  all.add(many);
}

template <class Function>
FusedMap::Step step_of(const Function& function, std::array<int, 3> arguments, DType dtype, int output = -1) {
  FusedMap::Step step{.function = function_of_map(typeid(Map<Function>)).value_or(0), .dtype = dtype, .output = output};
  detail::bytes_of(function).copy(step.settings, sizeof step.settings);
  std::ranges::copy(arguments, step.arguments);
  return step;
}

void add_fused_maps(Collection& all) {
  constexpr int first = FusedMap::most_inputs;
  for (const DType dtype : {float32, float16, bfloat16}) {
    const Tensor in_place = all.random({1030}, float32);
    all.add(FusedMap{1030,
                     {step_of(fn::Multiply{}, {0, 1}, dtype), step_of(fn::Affine{0.5, 1}, {first}, float32, 0),
                      step_of(fn::Tanh{}, {2}, float32), step_of(fn::Add{}, {first + 1, first + 2}, dtype, 1)},
                     {all.random({1030}, dtype), all.random({1}, float32), in_place},
                     {in_place, all.random({1030}, dtype)}});
  }
}

}  // namespace

void add_map_samples(Collection& all) {
  const std::vector<Operands> cases = map_operands(all);
  std::apply([&]<class... Function>(Function...) { (add_function<Function>(all, cases), ...); }, fn::All{});
  add_fused_maps(all);
}

void add_update_samples(Collection& all) {
  std::apply([&]<class... Rule>(Rule...) { (add_rule<Rule>(all), ...); }, rule::All{});
  const Tensor constants = Tensor::from<double>({8, 1024, 0, 0, 0.01, 0, 0.01, 0.001});
  for (const auto& [count, square] : {std::pair<double, double>{3, 900}, {0, 900}, {3, INFINITY}}) {
    all.add(JudgeStep{all.random({2}, float64), Tensor::from<double>({count, count}),
                      Tensor::from<double>({square, 0, 400}), constants, all.random({3}, float64)});
  }
}

void add_dropout_samples(Collection& all) {
  for (const DType dtype : floating_types) {
    all.add(DropoutMask{Tensor::from<int64_t>({0x123456789abcdef}), 0.3, all.indices(9, 1000),
                        all.random({9, 131}, dtype)});
  }
}

void add_lstm_samples(Collection& all) {
  for (const DType dtype : {float32, float64}) {
    const auto gates = [&] { return all.random({9, 4 * 37}, dtype); };
    const auto units = [&] { return all.random({9, 37}, dtype); };
    all.add(LstmCell{gates(), units(), gates(), units(), units()});
    all.add(LstmCellGradient{gates(), units(), units(), units(), units(), gates()});
  }
}

}  // namespace paddle_dp::samples
