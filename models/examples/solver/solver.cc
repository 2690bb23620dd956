// A reaction front moves along a line of cells. The solver owns MPI and its restart file. It trains a surrogate of its
// costly chemistry as it goes, on the cells of the front, of which some ranks have many and others none.
//
//     mpirun -np 3 example-solver 300 front.restart    # stops after step 300
//     mpirun -np 2 example-solver 600 front.restart    # goes on to step 600
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>
#include <utility>

#include "surrogate.h"

namespace {

constexpr int cells = 120;
constexpr double diffusion = 0.4, time_step = 0.05;
constexpr int64_t steps_before_trust = 200;

// The mean rate of the reaction over one time step.
double costly_chemistry(double start) {
  constexpr int substeps = 100;
  double u = start;
  for (int i = 0; i < substeps; ++i) u += time_step / substeps * u * (1 - u) * (u - 0.25);
  return (u - start) / time_step;
}

// A rank's stretch of the line.
class Line {
 public:
  explicit Line(const std::vector<double>& whole) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    u_.assign(whole.begin() + first(rank_), whole.begin() + first(rank_ + 1));
  }

  bool is_first() const { return rank_ == 0; }

  void diffuse() {
    const int left = rank_ > 0 ? rank_ - 1 : MPI_PROC_NULL, right = rank_ + 1 < ranks_ ? rank_ + 1 : MPI_PROC_NULL;
    double before = u_.front(), after = u_.back();  // Nothing flows through the ends of the line.
    MPI_Sendrecv(&u_.back(), 1, MPI_DOUBLE, right, 0, &before, 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(&u_.front(), 1, MPI_DOUBLE, left, 0, &after, 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (size_t i = 0; i < u_.size(); ++i) {
      const double next = i + 1 < u_.size() ? u_[i + 1] : after;
      before = std::exchange(u_[i], u_[i] + diffusion * (before - 2 * u_[i] + next));
    }
  }

  // Every cell of the front pays for the chemistry at first, and later one in four. Those teach the surrogate, which
  // serves the rest. Returns the surrogate's mean squared error.
  double react(int64_t step, Surrogate& surrogate) {
    std::vector<double> inputs(u_.size());
    for (size_t i = 0; i < u_.size(); ++i) inputs[i] = 4 * u_[i] - 2;
    std::vector<double> rates = surrogate(inputs), sample_inputs, sample_rates;
    std::vector<int64_t> sample_ids;
    for (int i = 0; i < std::ssize(u_); ++i) {
      if (u_[i] < 0.001 || u_[i] > 0.999) continue;
      const int64_t id = first(rank_) + i;
      if (step < steps_before_trust || (id + step) % 4 == 0) {
        rates[i] = costly_chemistry(u_[i]);
        sample_ids.push_back(id);
        sample_inputs.push_back(inputs[i]);
        sample_rates.push_back(rates[i]);
      }
      u_[i] += time_step * rates[i];
    }
    return surrogate.learn(sample_ids, sample_inputs, sample_rates);
  }

  std::vector<double> gather() const {
    std::vector<double> whole(cells);
    std::copy(u_.begin(), u_.end(), whole.begin() + first(rank_));
    MPI_Allreduce(MPI_IN_PLACE, whole.data(), cells, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return whole;
  }

 private:
  int first(int rank) const { return cells * rank / ranks_; }

  int rank_ = 0, ranks_ = 1;
  std::vector<double> u_;
};

// The file holds these one after the other.
struct Restart {
  int64_t step = 0;
  std::vector<double> u = std::vector<double>(cells);
  std::string training_state;

  void read(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    file.read(reinterpret_cast<char*>(&step), sizeof step);
    file.read(reinterpret_cast<char*>(u.data()), cells * sizeof(double));
    if (!file) throw std::runtime_error(path + ": not a whole restart file");
    training_state.assign(std::istreambuf_iterator<char>(file), {});
  }

  void write(const std::string& path) const {
    std::ofstream file(path + ".new", std::ios::binary);
    file.write(reinterpret_cast<const char*>(&step), sizeof step);
    file.write(reinterpret_cast<const char*>(u.data()), cells * sizeof(double));
    file << training_state << std::flush;
    if (!file) throw std::runtime_error(path + ": cannot be written");
    std::filesystem::rename(path + ".new", path);
  }
};

void simulate(int64_t last_step, const std::string& path) {
  Surrogate surrogate{MPI_COMM_WORLD};
  Restart restart;
  if (std::filesystem::exists(path)) {
    restart.read(path);
    surrogate.restore(restart.training_state);
  } else {
    for (int i = 0; i < cells; ++i) restart.u[i] = 1 / (1 + std::exp((i - 40) / 4.0));
  }

  Line line{restart.u};
  for (int64_t step = restart.step + 1; step <= last_step; ++step) {
    line.diffuse();
    const double error = line.react(step, surrogate);
    if (step % 100 != 0 && step != last_step) continue;
    restart = {step, line.gather(), surrogate.state()};
    if (!line.is_first()) continue;
    restart.write(path);
    std::cout << "step " << step << ": front at " << std::accumulate(restart.u.begin(), restart.u.end(), 0.0)
              << ", surrogate's error " << std::sqrt(error) << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    const int64_t last_step = argc == 3 ? std::atoll(argv[1]) : 0;
    if (last_step < 1) throw std::invalid_argument("usage: mpirun -np 3 example-solver LAST_STEP RESTART_FILE");
    simulate(last_step, argv[2]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
