/* How the launchers of an elastic job agree on its members: a model of launcher/elastic/membership.h.
 *
 * Hosts 0 to MEMBERS - 1 have formed view 1, and the rest wait to join. Nothing here is ever obliged to happen, so every
 * cut, freeze and lost message is among the runs. Any member may take itself for the leader, and propose any hosts.
 * Clocks are left out: a host that vouches for a death is taken to know what the dead one had accepted, which is what
 * the timeouts ensure.
 *
 * One leader: no number is formed twice, and no view can run once a later one has been formed.
 * Progress: whenever the network mends, and each death has been vouched for, one more attempt forms a view of all. */

#define BIT(host) (1 << (host))
#if HOSTS == 3 /* select takes plain numbers. */
#define LAST 2
#define ALL 7
#else
#define LAST 3
#define ALL 15
#endif
#define HAS(set, host) (((set) & BIT(host)) != 0)
#define COUNT(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1) + ((set) >> 3 & 1))
#define EACH(host) for (host : 0 .. HOSTS - 1)

typedef View { byte number; byte hosts; byte leader };
typedef Attempts { byte number[HOSTS]; byte hosts[HOSTS] }; /* By their leaders. */

View formed[HOSTS];
Attempts attempts[HOSTS];
byte vouched[HOSTS];
/* Of each leader's latest attempt: the dead that it names, and the hosts that have accepted it. */
byte named_dead[HOSTS], accepted[HOSTS];
byte alive = ALL;
byte numbers_formed = BIT(1), newest = 1;

hidden byte a, b, c, living, first, highest, dead, agrees;

inline require_quorum(view_hosts, view_leader, side, gone) {
#ifdef BROKEN_DEAD_STILL_COUNT
  living = view_hosts;
#else
  living = view_hosts & ~gone;
#endif
  first = (HAS(living, view_leader) -> BIT(view_leader) : living & -living);
#ifdef BROKEN_EITHER_HALF
  first = ALL;
#endif
  agrees = agrees && (living == 0 || 2 * COUNT(living & side) > COUNT(living) ||
                      (2 * COUNT(living & side) == COUNT(living) && (first & side) != 0))
}

/* Sets `agrees` to whether `voter` may accept `side` from `proposer`, and `highest` to the number to beat. */
inline examine(voter, proposer, side, gone) {
  agrees = true;
  highest = formed[voter].number;
  require_quorum(formed[voter].hosts, formed[voter].leader, side, gone);
  EACH(c) {
    if
    :: attempts[voter].number[c] > highest -> highest = attempts[voter].number[c]
    :: else
    fi;
#ifndef BROKEN_FORGETS_ATTEMPTS
    if
    :: c != proposer && attempts[voter].number[c] > 0 -> require_quorum(attempts[voter].hosts[c], c, side, gone)
    :: else
    fi
#endif
  }
}

inline adopt(host, its_number, its_hosts, its_leader) {
  if
  :: its_number > formed[host].number ->
     formed[host].hosts = its_hosts;
     formed[host].leader = its_leader;
     formed[host].number = its_number;
     EACH(c) {
       if
       :: attempts[host].number[c] <= formed[host].number -> attempts[host].number[c] = 0; attempts[host].hosts[c] = 0
       :: else
       fi
     }
  :: else
  fi
}

inline hear(host, other) { adopt(host, formed[other].number, formed[other].hosts, formed[other].leader) }

inline list(host, from, proposer) {
  if
  :: attempts[from].number[proposer] > formed[host].number && attempts[from].number[proposer] > attempts[host].number[proposer] ->
     attempts[host].number[proposer] = attempts[from].number[proposer];
     attempts[host].hosts[proposer] = attempts[from].hosts[proposer]
  :: else
  fi
}

inline vouch(host, other) {
  vouched[host] = vouched[host] | BIT(other);
#ifndef BROKEN_VOUCHES_LATE
  hear(host, other);
  EACH(b) { list(host, other, b) }
#endif
}

inline propose(host, side, most) {
  dead = 0;
  EACH(b) { dead = dead | (HAS(side, b) -> vouched[b] : 0) };
  a = 0;
  EACH(b) {
    if
    :: HAS(side, b) -> examine(b, host, side, dead); a = (highest > a -> highest : a)
    :: else
    fi
  };
  examine(host, host, side, dead);
  if
  :: agrees && a < most && (dead & side) == 0 ->
     attempts[host].number[host] = a + 1;
     attempts[host].hosts[host] = side;
     named_dead[host] = dead;
     accepted[host] = BIT(host)
  :: else
  fi
}

/* The proposer may have died since, and the acceptance may reach it at any later time. */
inline accept(host, proposer) {
  hear(host, proposer);
  examine(host, proposer, attempts[proposer].hosts[proposer], named_dead[proposer]);
  if
  :: agrees && attempts[proposer].number[proposer] > highest ->
     list(host, proposer, proposer);
     accepted[proposer] = accepted[proposer] | BIT(host);
     accepted[host] = 0; /* It gives up an attempt of its own. */
     named_dead[host] = 0
  :: else
  fi
}

inline form(host) {
  a = attempts[host].number[host];
  assert((numbers_formed & BIT(a)) == 0);
  numbers_formed = numbers_formed | BIT(a);
  newest = (a > newest -> a : newest);
  b = accepted[host];
  accepted[host] = 0;
  named_dead[host] = 0;
  adopt(host, a, b, host)
}

/* Ranks commit steps only while all hosts of their view live, and none has accepted a later attempt. */
inline check_who_runs() {
  EACH(a) {
    agrees = HAS(formed[a].hosts, a);
    EACH(b) {
      if
      :: HAS(formed[a].hosts, b) ->
         agrees = agrees && HAS(alive, b) && formed[b].number == formed[a].number;
         EACH(c) { agrees = agrees && attempts[b].number[c] == 0 }
      :: else
      fi
    };
    assert(!agrees || formed[a].number == newest)
  }
}

hidden byte h, o, chief;

inline mend() {
  dead = 0;
  chief = HOSTS;
  EACH(h) {
    EACH(o) { if :: HAS(alive, h) && HAS(alive, o) -> hear(h, o) :: else fi };
    dead = dead | (HAS(alive, h) -> vouched[h] : 0);
    chief = (HAS(alive, h) && HAS(formed[h].hosts, h) -> h : chief)
  };
  if
  :: chief < HOSTS && (dead | alive) == ALL ->
     accepted[chief] = 0;
     propose(chief, alive, 7);
     EACH(h) { if :: HAS(alive, h) && h != chief -> accept(h, chief) :: else fi };
     assert(accepted[chief] == alive)
  :: else
  fi
}

#define IF(condition, action) d_step { if :: HAS(alive, i) && (condition) -> action; check_who_runs() :: else fi; i = 0; j = 0 }

active proctype launchers() {
  byte i, j;
  d_step { EACH(a) { formed[a].number = 1; formed[a].hosts = BIT(MEMBERS) - 1 }; skip };
  do
  :: atomic {
       select(i : 0 .. LAST);
       if
       :: select(j : 1 .. ALL); IF(HAS(formed[i].hosts & j, i), propose(i, j, VIEWS))
       :: select(j : 0 .. LAST);
          if
          :: formed[j].number > formed[i].number -> IF(true, hear(i, j))
          :: !HAS(alive | vouched[i], j) -> IF(true, vouch(i, j))
          :: IF(accepted[j] != 0 && HAS(attempts[j].hosts[j] & ~accepted[j], i), accept(i, j))
          fi
       :: IF(accepted[i] != 0 && accepted[i] == attempts[i].hosts[i], form(i))
       :: IF(HOSTS - COUNT(alive) < DEATHS, alive = alive & ~BIT(i))
       fi
     }
  :: atomic { d_step { mend(); skip }; skip; break }
  od
}
