// A parameter of the model that no optimizer has. Its gradient is all-reduced and left on it until the next step, for
// the program to use. It does not count in the global norm.
#include "executor/sync/strategies.h"
#include "executor/sync/unbucketed_sync.h"

namespace paddle_dp {
namespace {

class Averaged : public UnbucketedSync {
 public:
  // It takes no control of the gradients, because another `DataParallel` may train these parameters.
  Averaged(const SyncContext& context, Members parameters) : UnbucketedSync(context, std::move(parameters)) {
    for (const SyncedParameter* member : members()) {
      hooks_.push_back(member->variable.on_gradient_ready([&context, member] {
        if (!autograd::GradientControl::exists_for(member->variable)) context.gate();
      }));
    }
  }
  ~Averaged() override { std::ranges::for_each(hooks_, &HookHandle::remove); }

  void reduce(bool /*whole*/) override { sum_gradients(Rows::all); }
  Tensor norm_terms(const SyncedParameter& /*member*/) const override { return {}; }

 private:
  std::vector<HookHandle> hooks_;
};

}  // namespace

constinit const Strategy averaged_strategy = Strategy::of<Averaged>("averaged only");

}  // namespace paddle_dp
