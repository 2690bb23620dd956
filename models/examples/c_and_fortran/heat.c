// Steady heat in a rod whose ends are held at 0 and 100 degrees. Each rank relaxes its own cells, swaps the cells at
// their edges with its neighbours, and learns from an all-reduce when all have converged.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <paddle_dp/c_api.h>

enum { CELLS = 8 };  // Of each rank.

static void check(int status) {
  if (status == PADDLE_DP_OK) return;
  fprintf(stderr, "%s\n", paddle_dp_error_message());
  exit(1);
}

static DLTensor scalar(double* value) {
  return (DLTensor){.data = value, .device = {kDLCPU, 0}, .ndim = 0, .dtype = {kDLFloat, 64, 1}};
}

static void swap_edges(PaddleDpCommunicator* world, int neighbour, double* own, double* ghost) {
  const DLTensor sent = scalar(own), received = scalar(ghost);
  PaddleDpWork* sending;
  check(paddle_dp_send(world, &sent, neighbour, 0, &sending));
  check(paddle_dp_receive(world, &received, neighbour, 0, NULL));
  check(paddle_dp_wait(sending));
  paddle_dp_work_free(sending);
}

int main(void) {
  PaddleDpCommunicator* world;
  PaddleDpInfo info;
  check(paddle_dp_from_environment(NULL, &world));
  check(paddle_dp_info(world, &info));

  double heat[CELLS + 2] = {0};  // With a ghost cell at each end.
  if (info.rank == info.size - 1) heat[CELLS + 1] = 100;
  for (double change = 1; change > 1e-5;) {
    if (info.rank > 0) swap_edges(world, info.rank - 1, &heat[1], &heat[0]);
    if (info.rank < info.size - 1) swap_edges(world, info.rank + 1, &heat[CELLS], &heat[CELLS + 1]);
    change = 0;
    for (int i = 1; i <= CELLS; ++i) {
      const double mean = (heat[i - 1] + heat[i + 1]) / 2;
      change = fmax(change, fabs(mean - heat[i]));
      heat[i] = mean;
    }
    const DLTensor largest = scalar(&change);
    check(paddle_dp_all_reduce(world, &largest, PADDLE_DP_MAX, NULL));
  }
  printf("cells from %.1f to %.1f degrees\n", heat[1], heat[CELLS]);
  paddle_dp_free(world);
  return 0;
}
