// Starting and ending MPI, unless the host program does.
#include <cstdlib>

#include "collectives/mpi/links.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

void require_success(int code, const char* call) {
  if (code != MPI_SUCCESS) fail<Error>("{} has failed: {}", call, mpi_error_text(code));
}

bool mpi_says(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

// MPI cannot be started twice, so it stays until the process ends. Finalising waits for all ranks, which a process that
// has failed must not do.
void finalize_at_exit(int status, void* /*argument*/) {
  if (status == 0 && !mpi_is_broken() && !mpi_says(MPI_Finalized)) MPI_Finalize();
}

void initialize(const char* interface) {
  if (*interface != '\0' && std::getenv("OMPI_MCA_btl_tcp_if_exclude") == nullptr)
    setenv("OMPI_MCA_btl_tcp_if_include", interface, 0);
  int provided = 0;
  require_success(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided), "MPI_Init_thread");
  on_exit(finalize_at_exit, nullptr);
}

class OpenMpiEngine final : public MpiEngine {
 public:
  // A copy keeps our messages and our error handler apart from the program's.
  explicit OpenMpiEngine(MPI_Comm original) {
    require_success(MPI_Comm_dup(original, &communicator_), "MPI_Comm_dup");
    MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(communicator_, &rank_);
    MPI_Comm_size(communicator_, &size_);
    MPI_Query_thread(&thread_level_);
  }
  ~OpenMpiEngine() override {
    if (!mpi_is_broken() && !mpi_says(MPI_Finalized)) MPI_Comm_free(&communicator_);
  }

  std::string name() const override { return "mpi"; }
  bool serves_any_thread() const override { return thread_level_ == MPI_THREAD_MULTIPLE; }
  std::unique_ptr<Links> make_links(int /*host*/, int host_count) override {
    return make_mpi_links(communicator_, host_count);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  bool is_on_one_host() const override {
    MPI_Comm host = MPI_COMM_NULL;
    require_success(MPI_Comm_split_type(communicator_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host),
                    "MPI_Comm_split_type");
    int here = 0;
    MPI_Comm_size(host, &here);
    MPI_Comm_free(&host);
    return here == size_;
  }

  std::string broadcast(std::string text) const override {
    auto length = static_cast<int>(text.size());
    require_success(MPI_Bcast(&length, 1, MPI_INT, 0, communicator_), "MPI_Bcast");
    text.resize(length);
    require_success(MPI_Bcast(text.data(), length, MPI_CHAR, 0, communicator_), "MPI_Bcast");
    return text;
  }

  std::string ask_first(const std::string& question,
                        const std::function<std::string(const std::string&)>& answer) const override {
    auto length = static_cast<int>(question.size());
    std::string questions(rank_ == 0 ? question.size() * size_ : 0, '\0');
    require_success(MPI_Gather(question.data(), length, MPI_CHAR, questions.data(), length, MPI_CHAR, 0, communicator_),
                    "MPI_Gather");
    std::string answers;
    for (size_t start = 0; start < questions.size(); start += length)
      answers += answer(questions.substr(start, length));
    length = static_cast<int>(answers.size() / size_);
    require_success(MPI_Bcast(&length, 1, MPI_INT, 0, communicator_), "MPI_Bcast");
    std::string own(length, '\0');
    require_success(MPI_Scatter(answers.data(), length, MPI_CHAR, own.data(), length, MPI_CHAR, 0, communicator_),
                    "MPI_Scatter");
    return own;
  }

 private:
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  int thread_level_ = MPI_THREAD_SINGLE;
};

}  // namespace

MpiEngine* paddle_dp_new_mpi_engine(const int* communicator, const char* interface) {
  require(!mpi_says(MPI_Finalized), "MPI has been finalised, and cannot be started again");
  if (communicator == nullptr) {
    if (!mpi_says(MPI_Initialized)) initialize(interface);
    return new OpenMpiEngine(MPI_COMM_WORLD);
  }
  require(mpi_says(MPI_Initialized), "from_mpi: the program has not initialised MPI");
  MPI_Comm given = MPI_Comm_f2c(*communicator);
  require(given != MPI_Comm{} && given != MPI_COMM_NULL,
          "from_mpi: {} is not what MPI_Comm_c2f gives for a communicator", *communicator);
  return new OpenMpiEngine(given);
}

}  // namespace paddle_dp
