#pragma once

#include <atomic>
#include <string>
#include <typeinfo>
#include <vector>

// How the simulated card runs one block. A lane runs alone until it ends, or waits at a barrier or a warp operation. A
// warp runs alone until all its lanes have ended or wait at a barrier, so it gets as far ahead of the others as a card
// allows. The order of the warps, and of a warp's lanes, is drawn anew after every wait. So a kernel that lacks a
// barrier gives wrong results. These break a rule of the card:
// - a barrier that only some lanes of the block reach, or that they reach at different calls;
// - a warp operation that only some lanes of the warp reach, or that they reach at different calls;
// - a shuffle with a lane of another warp.
//
// CARD_DOUBLE_SEED seeds the orders.
namespace paddle_dp::doubles {

inline constexpr int warp_lanes = 32;
inline constexpr int block_lanes = 256;

/// Calls `body(context, lane)` for each lane of a block.
void run_lanes(void (*body)(void* context, int lane), void* context);

struct CallSite {
  const char* file;
  int line;
};

struct Exchange {
  const void* sent;
  void* received;  ///< Gets what the lane `lane ^ distance` has sent.
  size_t bytes;
  int distance;
};

/// For the running lane.
void wait_at_barrier(CallSite site);
void exchange_in_warp(const Exchange& exchange, CallSite site);

/// Plants a fault in every kernel: each lane walks past its `nth` barrier, counted from 1. 0 removes the fault.
void leave_out_barrier(int nth);

/// Every kernel that has been compiled is listed at load time, and sets its flag when it is launched.
std::atomic<bool>& list_kernel(const std::type_info& kernel);
std::vector<std::string> kernels_that_have_not_run();

}  // namespace paddle_dp::doubles
