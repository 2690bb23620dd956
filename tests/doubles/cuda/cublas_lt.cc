// cuBLASLt's column-major product, by the rules of cublasLt.h.
#include <cstring>
#include <map>
#include <vector>

#include <cublasLt.h>

#include "tests/doubles/cuda/architecture.h"
#include "tests/doubles/cuda/numbers.h"
#include "tests/doubles/simulated_card.h"

using namespace paddle_dp;
using namespace paddle_dp::doubles;

namespace {

// A descriptor's attributes. Each has the size of its default.
class Attributes {
 public:
  template <class T>
  Attributes& with(int name, T value) {
    values_[name].assign(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  cublasStatus_t set(int name, const void* value, size_t bytes) {
    if (!values_.contains(name) || values_[name].size() != bytes) return CUBLAS_STATUS_INVALID_VALUE;
    values_[name].assign(static_cast<const char*>(value), bytes);
    return CUBLAS_STATUS_SUCCESS;
  }
  int64_t operator[](int name) const {
    int64_t value = 0;
    std::memcpy(&value, values_.at(name).data(), values_.at(name).size());
    return value;
  }

 private:
  std::map<int, std::string> values_;
};

Attributes& attributes_of(void* handle) { return *static_cast<Attributes*>(handle); }

template <class Handle>
cublasStatus_t create_descriptor(Handle* handle, const Attributes& defaults) {
  return *handle = reinterpret_cast<Handle>(new Attributes(defaults)), CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy_descriptor(void* handle) { return delete &attributes_of(handle), CUBLAS_STATUS_SUCCESS; }

// op(M) of a batch of matrices.
struct BlasOperand {
  BlasOperand(const Attributes& layout, bool transposed)
      : type(layout[CUBLASLT_MATRIX_LAYOUT_TYPE]),
        batch(layout[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT]),
        batch_step(layout[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET]),
        rows(layout[CUBLASLT_MATRIX_LAYOUT_ROWS]),
        columns(layout[CUBLASLT_MATRIX_LAYOUT_COLS]),
        column_step(layout[CUBLASLT_MATRIX_LAYOUT_LD]) {
    demand(column_step >= rows, "a leading dimension is below the number of rows");
    if (transposed) std::swap(rows, columns), std::swap(row_step, column_step);
  }

  DType dtype() const {
    if (type == CUDA_R_16F || type == CUDA_R_16BF) return type == CUDA_R_16F ? float16 : bfloat16;
    return type == CUDA_R_32F ? float32 : float64;
  }
  int64_t at(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * batch_step + row * row_step + column * column_step;
  }
  Numbers reach(Submission& submission, const void* address) const {
    return {submission.reach(address, (at(batch - 1, rows - 1, columns - 1) + 1) * size_of(dtype())), dtype()};
  }

  int64_t type, batch, batch_step, rows, columns, row_step = 1, column_step;
};

struct BlasProduct {
  BlasProduct(const Attributes& description, void* a_layout, void* b_layout, void* d_layout)
      : a(attributes_of(a_layout), description[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T),
        b(attributes_of(b_layout), description[CUBLASLT_MATMUL_DESC_TRANSB] == CUBLAS_OP_T),
        d(attributes_of(d_layout), false),
        bias(reinterpret_cast<const void*>(description[CUBLASLT_MATMUL_DESC_BIAS_POINTER])),
        relu((description[CUBLASLT_MATMUL_DESC_EPILOGUE] & CUBLASLT_EPILOGUE_RELU) != 0),
        tf32(description[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] == CUBLAS_COMPUTE_32F_FAST_TF32) {
    selected_card();
    demand(a.rows == d.rows && a.columns == b.rows && b.columns == d.columns, "the matrices' shapes do not fit");
    demand(a.batch == d.batch && b.batch == d.batch && a.type == b.type, "batches or the operands' types differ");
    demand(a.type == d.type || (d.type == CUDA_R_32F && (a.type == CUDA_R_16F || a.type == CUDA_R_16BF)),
           "the result has neither the operands' type nor, for 16-bit ones, float32");
    const bool wide = d.type == CUDA_R_64F;
    demand(
        (tf32 ? a.type == CUDA_R_32F && simulated_architecture() >= 80
              : description[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] == (wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F)) &&
            description[CUBLASLT_MATMUL_DESC_SCALE_TYPE] == (wide ? CUDA_R_64F : CUDA_R_32F),
        "the compute or scale type does not suit the matrices");
    demand(((description[CUBLASLT_MATMUL_DESC_EPILOGUE] & CUBLASLT_EPILOGUE_BIAS) != 0) == (bias != nullptr),
           "the bias pointer is not set together with its epilogue");
  }

  void compute(Numbers left, Numbers right, Numbers offsets, Numbers result) const {
    const auto operand = [&](double value) { return tf32 ? rounded_to_tf32(value) : value; };
    std::vector<double> packed(a.rows * a.columns);
    std::vector<double> sums(d.rows);
    for (int64_t matrix = 0; matrix < d.batch; ++matrix) {
      for (int64_t i = 0; i < std::ssize(packed); ++i) packed[i] = operand(left[a.at(matrix, i % a.rows, i / a.rows)]);
      for (int64_t column = 0; column < d.columns; ++column) {
        for (int64_t row = 0; row < d.rows; ++row) sums[row] = bias != nullptr ? offsets[row] : 0;
        for (int64_t k = 0; k < a.columns; ++k) {
          const double factor = operand(right[b.at(matrix, k, column)]);
          for (int64_t row = 0; row < d.rows; ++row) sums[row] += packed[k * a.rows + row] * factor;
        }
        for (int64_t row = 0; row < d.rows; ++row) {
          result.set(d.at(matrix, row, column), relu ? std::fmax(sums[row], 0) : sums[row]);
        }
      }
    }
  }

  BlasOperand a, b, d;
  const void* bias;
  bool relu, tf32;
};

// An algorithm relies on all the alignment that the heuristic was promised.
enum AlgorithmField : uint8_t { a_alignment, b_alignment, d_alignment, bias_alignment, workspace_bytes };

bool is_aligned(const void* address, uint64_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
const char* cublasLtGetStatusName(cublasStatus_t /*status*/) { return "the status's name"; }
const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "cuBLAS's own text"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return selected_card(), create_descriptor(handle, {}); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return create_descriptor(handle, Attributes()
                                       .with(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute)
                                       .with(CUBLASLT_MATMUL_DESC_SCALE_TYPE, scale)
                                       .with<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N)
                                       .with<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N)
                                       .with<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT)
                                       .with<void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, nullptr));
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return create_descriptor(handle, Attributes()
                                       .with(CUBLASLT_MATRIX_LAYOUT_TYPE, type)
                                       .with(CUBLASLT_MATRIX_LAYOUT_ROWS, rows)
                                       .with(CUBLASLT_MATRIX_LAYOUT_COLS, columns)
                                       .with(CUBLASLT_MATRIX_LAYOUT_LD, leading)
                                       .with<int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1)
                                       .with<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0));
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  return create_descriptor(handle, Attributes()
                                       .with<uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 0)
                                       .with<uint32_t>(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 7)
                                       .with<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 256)
                                       .with<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 256)
                                       .with<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 256)
                                       .with<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 256));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy_descriptor(handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return destroy_descriptor(handle); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) { return destroy_descriptor(handle); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  return attributes_of(handle).set(name, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle, cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  return attributes_of(handle).set(name, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name, const void* value,
                                                    size_t bytes) {
  return attributes_of(handle).set(name, value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  const BlasProduct product(attributes_of(description), a, b, d);
  if (product.a.type == CUDA_R_16BF && simulated_architecture() < 80) return CUBLAS_STATUS_NOT_SUPPORTED;
  *found = product.d.type == CUDA_R_64F && product.relu ? 0 : 1;  // Success need not come with an algorithm.
  const Attributes& promised = attributes_of(preference);
  uint64_t* fields = results[0].algo.data;
  fields[a_alignment] = promised[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES];
  fields[b_alignment] = promised[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES];
  fields[d_alignment] = promised[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES];
  for (fields[bias_alignment] = 256; !is_aligned(product.bias, fields[bias_alignment]);) fields[bias_alignment] /= 2;
  const int64_t allowed = promised[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES];
  results[0].workspaceSize = fields[workspace_bytes] = product.a.columns > 40 ? std::min<int64_t>(allowed, 5000) : 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t bytes,
                              cudaStream_t stream) {
  if (const int error = injected_error("cublasLtMatmul")) return static_cast<cublasStatus_t>(error);
  const BlasProduct product(attributes_of(description), a_layout, b_layout, d_layout);
  const DType dtype = product.d.dtype();
  const auto scalar = [&](const void* at) {
    return Numbers(const_cast<void*>(at), dtype == float64 ? dtype : float32)[0];
  };
  demand(scalar(alpha) == 1 && scalar(beta) == 0 && c == d && c_layout == d_layout, "the double only overwrites D");
  const uint64_t* fields = algorithm->data;
  demand(is_aligned(a, fields[a_alignment]) && is_aligned(b, fields[b_alignment]) &&
             is_aligned(d, fields[d_alignment]) && is_aligned(product.bias, fields[bias_alignment]) &&
             is_aligned(workspace, 256),
         "an address is less aligned than cuBLASLt's heuristic was told");
  demand(bytes >= fields[workspace_bytes], "cuBLASLt has less workspace than it asked for");
  Submission submission(stream);
  if (bytes > 0) submission.reach(workspace, bytes);
  void* bias = product.bias != nullptr ? submission.reach(product.bias, product.d.rows * size_of(dtype)) : nullptr;
  submission.queue([product, left = product.a.reach(submission, a), right = product.b.reach(submission, b),
                    offsets = Numbers(bias, dtype),
                    result = product.d.reach(submission, d)] { product.compute(left, right, offsets, result); });
  return CUBLAS_STATUS_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming)
