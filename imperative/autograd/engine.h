#pragma once

#include <unordered_map>

#include "imperative/autograd/node.h"

namespace paddle_dp::autograd {

/// `gradient` in the type and on the device of `node`. Throws, naming `source`, if its shape is another.
Gradient checked_gradient(const Gradient& gradient, const Node& node, std::string_view source);

/// One backward pass. Ops run in the reverse of the order in which they were recorded, which fixes the order of every
/// sum; a parameter collects its gradient as soon as its last user has run.
class Engine {
 public:
  /// With `wanted`, `run` finds those variables' gradients. Without, the parameters collect theirs.
  /// Nodes older than `boundary` are ends: they get their share, but neither run their hooks nor pass it on.
  Engine(const Variable& output, const std::vector<Variable>* wanted, GradOptions options, uint64_t boundary = 0);

  void run();
  /// After `run`: the wanted gradients, dense, and zeros where there is none.
  std::vector<Variable> wanted_gradients();
  /// After `run`: adds the wanted gradients, as they are, to those of the inputs of an op in another pass.
  void hand_wanted_gradients_to(Backward& back);

  /// For an unrecorded derivative whose kernel can add: takes away the dense gradient that `input` has got from later
  /// ops, if any. The derivative must then include it in what it adds, and must not write into it.
  static Tensor take_dense_gradient(Backward& back, int input);

 private:
  friend class paddle_dp::Backward;

  struct Pending {
    std::shared_ptr<Node> node;
    int users_left = 0;
    bool needed = true;   // Whether it leads to a gradient that is asked for.
    bool wanted = false;  // Whether its own gradient is returned.
    Variable dense;
    bool owns_dense = false;  // Whether nothing else refers to `dense`, so that it may be added to in place.
    Gradient sparse;
    bool has_given_buffer = false;  // Whether `room_for` has handed out the parameter's buffer.
    // Whether the first of a tied parameter's users has written into its buffer. That is its gradient from then on, and
    // the later users add to it there.
    bool collects_early = false;
  };

  void find_nodes();
  void mark_needed();
  void ask_gates();
  void seed();
  static void add_rows_to_dense(Pending& pending);
  void run_hooks(Pending& pending);
  void finish_parameter(Pending& pending);
  void run_op(Pending& pending);
  /// Null if that input's gradient is not needed.
  Pending* pending_input(const Node& node, int input);
  bool has_needed_input(const Node& node);

  const Variable& output_;
  const std::vector<Variable>* wanted_;
  GradOptions options_;
  uint64_t boundary_;
  std::unordered_map<const Node*, Pending> pending_;
  std::vector<Pending*> newest_first_;
  Tensor growing_buffer_;  // The last that `room_for` has handed to the first of several users.
};

}  // namespace paddle_dp::autograd
