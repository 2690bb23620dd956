#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>

namespace paddle_dp {

/// Up to eight integers, one for each axis: sizes, strides or axis numbers. Never allocates.
class Shape {
 public:
  static constexpr int max_rank = 8;

  Shape() = default;
  Shape(std::initializer_list<int64_t> values) : Shape(std::span(values.begin(), values.size())) {}
  explicit Shape(std::span<const int64_t> values);

  int rank() const { return rank_; }
  /// The product of the values; 1 for a scalar's shape.
  int64_t numel() const {
    int64_t product = 1;
    for (const int64_t value : *this) product *= value;
    return product;
  }

  int64_t operator[](int axis) const { return values_[axis]; }
  int64_t& operator[](int axis) { return values_[axis]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + rank_; }

  void push_back(int64_t value) { insert(rank_, value); }
  void insert(int axis, int64_t value);
  void erase(int axis);

  /// A copy whose `axis` holds `value`.
  Shape with(int axis, int64_t value) const;

  /// Turns an axis that may count from the end, as -1 does, into one that counts from 0. Throws if there is none.
  int axis(int64_t possibly_negative) const;

  bool operator==(const Shape& other) const = default;

 private:
  int rank_ = 0;
  std::array<int64_t, max_rank> values_{};  // Zero from `rank_` on.
};

/// Such as "[2, 3]".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace paddle_dp
