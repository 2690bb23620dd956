#pragma once

#include <cstdint>

// The three routines that a user writes with the card's SDK, and links or preloads beside this plug-in. Addresses are
// on the card. Each queues its work on `stream`, an `XPUStream`, and returns 0 or an error code.
extern "C" {

int card_add(void* stream, const float* a, const float* b, float* sum, int64_t count);

int card_relu(void* stream, const float* input, float* output, int64_t count);

/// Row-major matrices, each with the distance between its rows, or between its columns if it is transposed.
struct CardMatrix {
  const float* first;
  int64_t leading;
  bool transposed;
};

/// output[m, n] = left[m, k] x right[k, n] + bias[n]. `bias` may be null.
int card_matmul(void* stream, CardMatrix left, CardMatrix right, const float* bias, float* output, int64_t m, int64_t n,
                int64_t k);
}
