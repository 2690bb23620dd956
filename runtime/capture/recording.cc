#include "runtime/capture/recording.h"

#include <xxhash.h>

namespace paddle_dp::capture {
namespace {

constexpr std::string_view copy_name = "copy";

class HostPrimitive final : public detail::AnyPrimitive {
 public:
  HostPrimitive(std::string_view name, std::vector<Tensor> tensors, size_t read_only, HostAction action)
      : name_(name), tensors_(std::move(tensors)), read_only_(read_only), action_(std::move(action)) {}

  std::string_view name() const override { return name_; }
  const std::type_info& type() const override { return typeid(HostPrimitive); }
  std::optional<std::string> numbers() const override { return ""; }
  void run(const Stream& /*stream*/) const override { action_(tensors_); }

  std::vector<detail::Operand> operands() override {
    std::vector<detail::Operand> operands;
    for (Tensor& tensor : tensors_) operands.push_back({&tensor, operands.size() >= read_only_});
    return operands;
  }

 private:
  std::string_view name_;
  std::vector<Tensor> tensors_;
  size_t read_only_;
  HostAction action_;
};

struct Digest {
  void add_bytes(const void* first, size_t bytes) { value = XXH3_64bits_withSeed(first, bytes, value); }
  void add(int64_t number) { add_bytes(&number, sizeof number); }
  void add(const Shape& shape) { add_bytes(shape.begin(), shape.rank() * sizeof(int64_t)); }

  uint64_t value = 0;
};

uint64_t digest_of(const Buffer& buffer) {
  Digest digest;
  digest.add(buffer.bytes);
  if (buffer.kind == Buffer::Kind::constant) digest.add_bytes(buffer.origin.address(), buffer.bytes);
  if (buffer.kind == Buffer::Kind::lasting) digest.add(reinterpret_cast<intptr_t>(buffer.origin.address()));
  return digest.value;
}

}  // namespace

std::unique_ptr<detail::AnyPrimitive> host_primitive(std::string_view name, std::vector<Tensor> tensors,
                                                     size_t read_only, HostAction action) {
  return std::make_unique<HostPrimitive>(name, std::move(tensors), read_only, std::move(action));
}

std::unique_ptr<detail::AnyPrimitive> copy_primitive(const Tensor& destination, const Tensor& source) {
  return host_primitive(copy_name, {source, destination}, 1,
                        [](std::span<const Tensor> pair) { pair[1].copy_from(pair[0]); });
}

View whole(int buffer, int64_t bytes, bool is_written) { return {buffer, {0, {bytes}, {1}, uint8}, is_written}; }

Node Node::of(Kind kind, std::unique_ptr<detail::AnyPrimitive> primitive,
              const std::function<View(const Tensor&, bool)>& view_of) {
  Node node{kind, std::move(primitive)};
  for (const auto& [tensor, is_written] : node.primitive->operands()) {
    if (!*tensor) continue;
    node.views.push_back(view_of(*tensor, is_written));
    node.places.push_back(tensor);
  }
  for (Tensor* place : node.places) *place = {};  // Only now, since a primitive may list a tensor twice.
  return node;
}

Node Node::copy(View destination, View source) {
  destination.is_written = true;
  source.is_written = false;
  Node node{Kind::kernel, copy_primitive({}, {}), {}, {source, destination}};
  for (const detail::Operand& operand : node.primitive->operands()) node.places.push_back(operand.tensor);
  return node;
}

void Node::bind(std::span<const Tensor> origins) const {
  for (size_t i = 0; i < views.size(); ++i) *places[i] = TensorAccess::view(origins[views[i].buffer], views[i].layout);
}

bool Node::is_copy() const { return primitive->type() == typeid(HostPrimitive) && primitive->name() == copy_name; }

int Recording::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<int>(buffers.size() - 1);
}

std::vector<uint64_t> Recording::digests() const {
  std::vector<uint64_t> of_buffers;
  std::ranges::transform(buffers, std::back_inserter(of_buffers), digest_of);
  std::vector<uint64_t> of_nodes;
  for (const Node& node : nodes) {
    Digest digest{node.primitive->type().hash_code()};
    const std::string numbers = node.primitive->numbers().value_or("") + node.closure_numbers;
    digest.add_bytes(numbers.data(), numbers.size());
    auto place = node.places.begin();
    for (const detail::Operand& operand : node.primitive->operands()) {
      const bool is_defined = place != node.places.end() && *place == operand.tensor;
      digest.add(is_defined ? 1 : 0);
      if (is_defined) ++place;
    }
    for (const View& view : node.views) {
      for (const int64_t number : {int64_t{view.buffer}, static_cast<int64_t>(of_buffers[view.buffer]),
                                   view.layout.offset, static_cast<int64_t>(view.layout.dtype)})
        digest.add(number);
      digest.add(view.layout.shape);
      digest.add(view.layout.strides);
    }
    of_nodes.push_back(digest.value);
  }
  return of_nodes;
}

}  // namespace paddle_dp::capture
