#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/capture/capture.h"
#include "runtime/core/tensor_storage.h"

// What a step has launched, with each tensor replaced by a description of where it lies.
namespace paddle_dp::capture {

/// The memory of a tensor and all its views.
struct Buffer {
  enum class Kind : uint8_t {
    temporary,  ///< Made during the step. A replay finds room for it.
    constant,   ///< The same in every step. `origin` holds it.
    lasting     ///< Older than the step, as weights are. `origin` borrows it from its owner.
  };
  Kind kind = Kind::temporary;
  Device device;
  int64_t bytes = 0;  ///< Not known of a lasting one.
  /// The views' offsets count from its first element.
  Tensor origin{};
  std::weak_ptr<void> owner{};
};

struct View {
  int buffer = 0;
  ViewLayout layout;
  bool is_written = false;
};

struct Node {
  /// A replay runs all `first` nodes, then `kernel` and `in_order` ones as they were recorded, then all `last` ones.
  enum class Kind : uint8_t { first, kernel, in_order, last };

  /// Takes the tensors out of `primitive`, and has `view_of` describe each.
  static Node of(Kind kind, std::unique_ptr<detail::AnyPrimitive> primitive,
                 const std::function<View(const Tensor&, bool is_written)>& view_of);
  /// A copy between contiguous tensors of one shape and type, on any devices.
  static Node copy(View destination, View source);

  /// Gives the primitive its tensors: views of `origins`, which has an entry for each buffer.
  void bind(std::span<const Tensor> origins) const;
  bool is_copy() const;

  Kind kind = Kind::kernel;
  std::unique_ptr<detail::AnyPrimitive> primitive;
  /// For each of the primitive's tensors that is defined: its place in the primitive, and what it was.
  std::vector<Tensor*> places;
  std::vector<View> views;
  /// The bytes of the numbers that a host action has captured.
  std::string closure_numbers{};
};

/// A primitive that is run by calling `action`. It reads the first `read_only` of `tensors`, and writes the others.
std::unique_ptr<detail::AnyPrimitive> host_primitive(std::string_view name, std::vector<Tensor> tensors,
                                                     size_t read_only, HostAction action);
/// The primitive of `Node::copy`.
std::unique_ptr<detail::AnyPrimitive> copy_primitive(const Tensor& destination, const Tensor& source);

/// All of a buffer's bytes.
View whole(int buffer, int64_t bytes, bool is_written);

struct Recording {
  int add(Buffer buffer);
  /// One for each node. Two recordings that do the same work have the same digests.
  std::vector<uint64_t> digests() const;

  std::vector<Buffer> buffers;
  std::vector<Node> nodes;
  std::vector<std::function<bool()>> guards;
};

}  // namespace paddle_dp::capture
