/* A model of collectives/shm/channel.cc, and of the monitor's watch for deaths, in which one rank may die between any
 * two accesses to shared memory. Memory is sequentially consistent here; scripts/check-tsan checks the orderings.
 *
 * What spin checks:
 * - A rank that leaves a step reads each peer's payload of that step, whole, from its slot and from their lane.
 * - A rank fails only if a peer has died.
 * - No rank waits for ever. A nap ends by itself only once a rank has died, so a lost wake-up is a deadlock here.
 *
 * RANKS and STEPS give the size. The macros that start with BROKEN each put in one mistake, which the check must find. */

#define TORN 255
#define NOBODY 255

#ifdef BROKEN_ONE_SLOT
#define SLOT(rank, step) (2 * (rank))
#else
#define SLOT(rank, step) (2 * (rank) + (step) % 2)
#endif
#define LANE(rank, peer, steps) (((steps) % 2 == 0 -> (rank) * RANKS + (peer) : (peer) * RANKS + (rank)))

byte flag[2 * RANKS], payload[2 * RANKS], lane[RANKS * RANKS];
byte bell;
bool asleep[RANKS];
byte victim = NOBODY;

inline first_missing() {
  do
  :: atomic { peer < RANKS && (peer == rank || flag[SLOT(peer, step)] == step) -> peer++ }
  :: else -> break
  od
}

proctype Rank(byte rank) {
  byte step, peer, word;
  { do
  :: step == STEPS -> break
  :: else ->
    step++;
    d_step {
      payload[SLOT(rank, step)] = TORN;
      for (peer : 0 .. RANKS - 1) { lane[LANE(rank, peer, step - 1)] = TORN }
    }
    d_step {
      payload[SLOT(rank, step)] = step;
      for (peer : 0 .. RANKS - 1) { lane[LANE(rank, peer, step - 1)] = step * RANKS + rank }
      peer = 0
    }
    flag[SLOT(rank, step)] = step;

    /* sleep_for. Spinning and yielding only look at the flags more often. */
    do
    :: first_missing();
      if :: peer == RANKS -> break :: else fi;
      d_step { bell = bell | 1; word = bell }
#ifndef BROKEN_NO_SECOND_LOOK
      first_missing();
      if :: peer == RANKS -> break :: else fi;
#endif
      d_step { asleep[rank] = (bell == word); word = 0 }
      if
      :: !asleep[rank]
#ifndef BROKEN_NO_WATCH
      :: atomic { victim != NOBODY -> asleep[rank] = false };
        first_missing();
        if :: peer < RANKS -> goto gone :: else fi
#endif
      fi
    od;

    /* wake_sleepers */
    word = bell;
    if
    :: atomic { word % 2 == 1 && bell == word -> bell++; word = 0 };
      d_step { for (peer : 0 .. RANKS - 1) { asleep[peer] = false } }
    :: atomic { word % 2 == 0 || bell != word -> word = 0 }
    fi;

    d_step {
      for (peer : 0 .. RANKS - 1) {
        assert(peer == rank || payload[SLOT(peer, step)] == step && lane[LANE(rank, peer, step)] == step * RANKS + peer)
      }
      peer = 0
    }
  od } unless { victim == rank };
gone:
  atomic { assert(step == STEPS || victim != NOBODY); step = 0; peer = 0; word = 0 }
}

init {
  byte rank;
  atomic { for (rank : 0 .. RANKS - 1) { run Rank(rank) } };
  if
  :: atomic { select (rank : 0 .. RANKS - 1); victim = rank }
  :: skip
  fi
}
