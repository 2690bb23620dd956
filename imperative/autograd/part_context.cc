#include "imperative/autograd/part_context.h"

namespace paddle_dp {

PartContext*& PartContext::current() {
  thread_local PartContext* context = nullptr;
  return context;
}

}  // namespace paddle_dp
