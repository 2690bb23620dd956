// Matmul on cuBLASLt. That is column-major, and refuses a bias on a row-major output. So it is asked for the
// transposed product: its A is our right operand, its B our left, and its D has n rows, as many as the bias.
#include <array>
#include <bit>
#include <mutex>

#include <cublasLt.h>
#include <fmt/core.h>

#include "runtime/core/allocator.h"
#include "runtime/core/format.h"
#include "runtime/cuda/card.h"
#include "runtime/cuda/kernels/direct.h"
#include "runtime/cuda/plans.h"
#include "runtime/kernels/map.h"

namespace paddle_dp::cuda {

void check(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail_in(call, fmt::format("{} ({})", cublasLtGetStatusString(status), cublasLtGetStatusName(status)));
}

std::string cublas_version() { return library_version_text(cublasLtGetVersion()); }

namespace {

cublasLtHandle_t cublas() {
  static cublasLtHandle_t handle = [] {
    cublasLtHandle_t created = nullptr;
    PADDLE_DP_CUDA(cublasLtCreate, &created);
    return created;
  }();
  return handle;
}

cudaDataType_t blas_type(DType dtype) {
  if (is_half(dtype)) return dtype == float16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == float32 ? CUDA_R_32F : CUDA_R_64F;
}

// The heuristic takes 256 bytes for granted, which a view need not have.
uint32_t alignment_of(const void* address, int64_t stride_bytes = 0) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(address) | static_cast<uintptr_t>(stride_bytes) | 256U);
}

// A batch of our matrices, as the column-major ones that lie in the same memory.
struct BlasMatrices {
  explicit BlasMatrices(const Tensor& matrices)
      : batch_stride(matrices.size(0) > 1 ? matrices.strides()[0] : 0), dtype(matrices.dtype()) {
    const MatrixLayout layout(matrices);
    transposed = layout.transposed;
    rows = matrices.size(transposed ? 1 : 2);
    columns = matrices.size(transposed ? 2 : 1);
    leading = layout.leading;
    alignment = alignment_of(matrices.address(), batch_stride * size_of(matrices.dtype()));
  }
  auto operator<=>(const BlasMatrices&) const = default;

  int64_t rows, columns, leading, batch_stride;
  uint32_t alignment;
  DType dtype;
  bool transposed;
};

struct MatmulProblem {
  explicit MatmulProblem(const Matmul& op)
      : matrices{BlasMatrices(op.right), BlasMatrices(op.left), BlasMatrices(op.output)},
        batch(static_cast<int32_t>(op.output.size(0))),
        bias_alignment(op.bias ? alignment_of(op.bias.address()) : 0),
        dtype(op.output.dtype()),
        tf32(rounds_to_tf32(op.left.dtype())) {}
  auto operator<=>(const MatmulProblem&) const = default;

  std::array<BlasMatrices, 3> matrices;  // A, B and D.
  int32_t batch;
  uint32_t bias_alignment;  // 0 without a bias.
  DType dtype;
  bool tf32;
};

class MatmulPlan {
 public:
  MatmulPlan(const MatmulProblem& problem, const Matmul& op) {
    const bool doubles = problem.dtype == float64;
    const cublasComputeType_t in_floats = problem.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    PADDLE_DP_CUDA(cublasLtMatmulDescCreate, description_.out(), doubles ? CUBLAS_COMPUTE_64F : in_floats,
                   doubles ? CUDA_R_64F : CUDA_R_32F);
    describe<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, problem.matrices[0].transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    describe<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, problem.matrices[1].transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    describe<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, op.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT);
    point_to_bias(op);  // The heuristic looks at its alignment.
    for (int i = 0; i < 3; ++i) {
      const BlasMatrices& matrices = problem.matrices[i];
      PADDLE_DP_CUDA(cublasLtMatrixLayoutCreate, layouts_[i].out(), blas_type(matrices.dtype), matrices.rows,
                     matrices.columns, matrices.leading);
      PADDLE_DP_CUDA(cublasLtMatrixLayoutSetAttribute, layouts_[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &problem.batch,
                     sizeof problem.batch);
      PADDLE_DP_CUDA(cublasLtMatrixLayoutSetAttribute, layouts_[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                     &matrices.batch_stride, sizeof matrices.batch_stride);
    }
    choose_algorithm(problem);
  }

  // Leaves out the ReLU. Returns false, having done nothing, if the library cannot do it.
  bool run(const Matmul& op, const Stream& stream) {
    if (!supported_) return false;
    static constexpr std::array<float, 2> floats{1, 0};
    static constexpr std::array<double, 2> doubles{1, 0};
    const auto factor = [&](int i) {
      return op.output.dtype() == float64 ? static_cast<const void*>(&doubles[i]) : &floats[i];
    };
    point_to_bias(op);
    const auto bytes = static_cast<int64_t>(choice_.workspaceSize);
    const Tensor workspace = bytes > 0 ? scratch({bytes}, uint8, stream) : Tensor();
    const cublasStatus_t status =
        cublasLtMatmul(cublas(), description_, factor(0), op.right.address(), layouts_[0], op.left.address(),
                       layouts_[1], factor(1), op.output.address(), layouts_[2], op.output.address(), layouts_[2],
                       &choice_.algo, workspace.address(), bytes, use_stream(stream));
    return supported_ = accepted(status, "cublasLtMatmul");
  }

 private:
  static bool accepted(cublasStatus_t status, std::string_view call) {
    if (status != CUBLAS_STATUS_NOT_SUPPORTED && status != CUBLAS_STATUS_ARCH_MISMATCH) check(status, call);
    return status == CUBLAS_STATUS_SUCCESS;
  }

  template <class T>
  void describe(cublasLtMatmulDescAttributes_t attribute, T value) {
    PADDLE_DP_CUDA(cublasLtMatmulDescSetAttribute, description_, attribute, &value, sizeof value);
  }

  void point_to_bias(const Matmul& op) {
    if (op.bias) describe<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias.address());
  }

  void choose_algorithm(const MatmulProblem& problem) {
    Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
    PADDLE_DP_CUDA(cublasLtMatmulPreferenceCreate, preference.out());
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      PADDLE_DP_CUDA(cublasLtMatmulPreferenceSetAttribute, preference, attribute, &value, sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{32} << 20U);  // What Hopper's kernels want.
    // The other schemes round partial sums to 16 bits.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.matrices[0].alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.matrices[1].alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.matrices[2].alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.matrices[2].alignment);
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        cublas(), description_, layouts_[0], layouts_[1], layouts_[2], layouts_[2], preference, 1, &choice_, &found);
    supported_ = accepted(status, "cublasLtMatmulAlgoGetHeuristic") && found > 0;
  }

  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description_;
  std::array<Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>, 3> layouts_;
  cublasLtMatmulHeuristicResult_t choice_{};
  bool supported_ = false;
};

// Batches of small vector products, as embedding models have, would leave nearly all of each tile empty.
bool suits_blas(const Matmul& op) {
  const int64_t m = op.output.size(1);
  const int64_t n = op.output.size(2);
  const int64_t k = op.left.size(2);
  return (std::min({m, n, k}) > 1 || m * n * k > 4096) && op.output.size(0) <= INT32_MAX;
}

// Leaves out the ReLU. Returns false if cuBLASLt cannot do it.
bool run_on_cublas(const Matmul& op, const Stream& stream) {
  static auto& cache = *new PlanCache<MatmulProblem, std::unique_ptr<MatmulPlan>>;  // Never destroyed: CUDA goes first.
  static auto& mutex = *new std::mutex;
  use_stream(stream);
  const MatmulProblem problem(op);
  const std::scoped_lock lock(mutex);
  if (cache.find(problem, [&] { return std::make_unique<MatmulPlan>(problem, op); })->run(op, stream)) return true;
  log_plain_kernel(Matmul::name, fmt::format("cuBLASLt has no algorithm for {} x {}", op.left, op.right));
  return false;
}

void matmul(const Matmul& op, const Stream& stream) {
  if (!suits_blas(op) || !run_on_cublas(op, stream)) return run_directly(op, stream);
  // cuBLASLt's own ReLU is max(x, 0), which may turn a NaN into 0 and so give a broken model a finite loss.
  if (op.relu) launch(Map<fn::Relu>{{}, {op.output}, op.output}, stream);
}

void wide_matmul(const WideMatmul& op, const Stream& stream) { matmul(op.product, stream); }

const KernelRegistration matmul_kernels[] = {{DeviceKind::gpu, matmul}, {DeviceKind::gpu, wide_matmul}};

}  // namespace
}  // namespace paddle_dp::cuda
