/* That a lost host loses no committed step but the last: a model of executor/snapshot/, with one rank on each host.
 *
 * A generation may end at any instruction, with or without the loss of a host. The next goes on from the newest snapshot
 * of which the hosts that are left have every slice. A host is lost only once the last loss has been made good, which is
 * when the new generation has committed a step. */

#define HOSTS 3
#define BIT(host) (1 << (host))
#define HAS(set, host) (((set) & BIT(host)) != 0)
#define EACH(host) for (host : 0 .. HOSTS - 1)
#define SLOT(host, bank, turn) (((host) * 2 + (bank)) * 2 + (turn))
#ifdef BROKEN_ONE_SLOT
#define TURN(number) 0
#else
#define TURN(number) ((number) % 2)
#endif

mtype = { opening, writing, receiving, voting };

/* For each slot: the step of its sealed image, or 0; whose slices the guest's image has; and its generation. */
byte own[HOSTS * 4], guest[HOSTS * 4], guest_of[HOSTS * 4], series[HOSTS * 2];
/* The hosts of each generation. */
byte hosts_of[GENERATIONS + 1];
mtype phase[HOSTS];
byte bank[HOSTS], done[HOSTS];
byte alive = BIT(HOSTS) - 1, generation = 1, first_step = 1, committed = 1;
bool is_made_good = false, was_ever_whole = false;

hidden byte holder, shelf, side, whose, at, owned, hosted, best_step, best_series;

#define STEP(host) (first_step + done[host])
#define HERE(host) SLOT(host, bank[host], TURN(done[host]))
#define SENDER(host) (HAS(alive, ((host) + 2) % 3) -> ((host) + 2) % 3 : (HAS(alive, ((host) + 1) % 3) -> ((host) + 1) % 3 : host))
/* Whether a host has reached a phase of the step that `host` is in. */
#define PAST(other, host, goal) (!HAS(alive, other) || done[other] > done[host] || (done[other] == done[host] && phase[other] <= goal))
#define ALL_PAST(host, goal) (PAST(0, host, goal) && PAST(1, host, goal) && PAST(2, host, goal))

inline clear(host, which) {
  for (side : 0 .. 1) { own[SLOT(host, which, side)] = 0; guest[SLOT(host, which, side)] = 0 };
  series[host * 2 + which] = 0
}

/* Whether a series is preferred to an older one with the same step. */
#if defined(BROKEN_PREFERS_NEW_SERIES)
#define WINS_TIE true
#elif defined(BROKEN_PREFERS_OLD_SERIES)
#define WINS_TIE false
#else
#define WINS_TIE ((owned & hosted) == hosts_of[whose])
#endif

inline restart() {
  best_step = 0;
  best_series = 0;
  for (whose : 1 .. generation) {
    for (at : 1 .. STEPS + 1) {
      owned = 0;
      hosted = 0;
      EACH(holder) {
        for (shelf : 0 .. 1) {
          for (side : 0 .. 1) {
            if
            :: HAS(alive, holder) && series[holder * 2 + shelf] == whose ->
               owned = owned | (own[SLOT(holder, shelf, side)] == at -> BIT(holder) : 0);
               hosted = hosted | (guest[SLOT(holder, shelf, side)] == at -> BIT(guest_of[SLOT(holder, shelf, side)]) : 0)
            :: else
            fi
          }
        }
      };
      if
      :: (owned | hosted) == hosts_of[whose] && (at > best_step || (at == best_step && WINS_TIE)) ->
         best_step = at; best_series = whose
      :: else
      fi
    }
  };
  assert(best_step + 1 >= committed && (best_step > 0 || !was_ever_whole));
  generation++;
  hosts_of[generation] = alive;
  first_step = (best_step > 0 -> best_step : 1);
  committed = first_step;
  EACH(holder) {
    phase[holder] = opening;
    done[holder] = 0;
    bank[holder] = (best_series > 0 && series[holder * 2] == best_series -> 1 : 0)
  };
  skip
}

/* The names of an mtype count down, so a later phase is a smaller number. */
#ifdef BROKEN_VOTES_BEFORE_ARRIVAL
#define MAY_COMMIT(i) ALL_PAST(i, receiving)
#else
#define MAY_COMMIT(i) ALL_PAST(i, voting)
#endif
#define HOST(i) \
  :: d_step { HAS(alive, i) && phase[i] == opening && ALL_PAST(i, opening) && STEP(i) <= STEPS -> \
              if :: done[i] == 0 -> clear(i, bank[i]); series[i * 2 + bank[i]] = generation :: else fi; \
              if :: done[i] > 0 || CLEARS_EARLY -> clear(i, 1 - bank[i]) :: else fi; \
              own[HERE(i)] = 0; guest[HERE(i)] = 0; phase[i] = writing } \
  :: d_step { HAS(alive, i) && phase[i] == writing -> own[HERE(i)] = STEP(i); phase[i] = receiving } \
  :: d_step { HAS(alive, i) && phase[i] == receiving && PAST(SENDER(i), i, receiving) -> \
              guest[HERE(i)] = STEP(i); guest_of[HERE(i)] = SENDER(i); phase[i] = voting } \
  :: d_step { HAS(alive, i) && phase[i] == voting && MAY_COMMIT(i) -> \
              done[i]++; committed = (STEP(i) > committed -> STEP(i) : committed); \
              is_made_good = true; was_ever_whole = true; phase[i] = opening } \
  :: d_step { HAS(alive, i) && alive != BIT(i) && is_made_good && generation < GENERATIONS -> \
              alive = alive & ~BIT(i); is_made_good = false; restart() }
#ifdef BROKEN_CLEARS_OLD_SERIES_EARLY
#define CLEARS_EARLY true
#else
#define CLEARS_EARLY false
#endif

active proctype ranks() {
  d_step { hosts_of[1] = alive; EACH(holder) { phase[holder] = opening }; skip };
end:
  do
  HOST(0) HOST(1) HOST(2)
  :: d_step { generation < GENERATIONS -> restart() }
  od
}
