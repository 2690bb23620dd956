#pragma once

namespace paddle_dp {

/// Keeps OpenMP's threads from spinning while other work wants their cores.
///
/// A thread that waits for the rest of its team spins for milliseconds before it sleeps. That is fastest on an idle
/// host. On a busy one it takes the core from the very thread that it waits for, and a step takes many times as long.
/// So the first call starts a background thread, which watches how long this process waits for a core, and turns the
/// spinning off and on. Results do not change, since the teams keep their size. `OMP_WAIT_POLICY` or `GOMP_SPINCOUNT`
/// leaves the choice to the user. Any thread may call this, and later calls do nothing.
void spin_only_on_an_idle_host();

}  // namespace paddle_dp
