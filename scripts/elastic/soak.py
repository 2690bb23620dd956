"""Kills, freezes, cuts off and adds the hosts of elastic jobs at random, and compares the weights with unbroken runs'.

Jobs of two kinds take turns. A gentle one has no checkpoints, and loses one host at a time, also during other changes;
it must lose at most one step each time. A rough one saves all the time, and gets faults whenever they come; it may go
back to a checkpoint, or stop and be started again. Without root there are no namespaces, and so no cuts.
"""

import argparse
import contextlib
import json
import random
import shutil
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from bed import Bed, Launcher, can_make_namespaces, send, write_workloads

TIMEOUT = 0.6
FLAGS = f"--nnodes 2:4 --host_timeout {TIMEOUT} --last_call 0.2 --max_restart 1000"
# Why a launcher of a rough job may end with status 1.
ROUGH_ENDS = (
    "too few of the job's hosts are in reach",
    "hosts that the job needs",
    "no launcher has answered",
    "more hosts are awaited",
)


class Job:
    def __init__(self, bed: Bed, numbers: random.Random, line: str, counts: Counter[str], is_rough: bool) -> None:
        self.bed, self.numbers, self.counts, self.is_rough = bed, numbers, counts, is_rough
        saving = " --checkpoint-dir saved --checkpoint-every 4" if is_rough else ""
        self.program = ["nice", *bed.program(f"{line} --save weights --report report.json{saving}")]
        self.flags = f"{FLAGS} --master {bed.masters} --join_timeout {5 if is_rough else 60}"
        self.first = len(bed.launchers)
        self.living: list[Launcher] = []
        self.told_to_go: list[Launcher] = []
        self.has_succeeded = False
        # When each frozen launcher, and each one that is cut off, comes back.
        self.away: dict[Launcher, float] = {}

    def look(self) -> None:
        for launcher, until in list(self.away.items()):
            if time.monotonic() >= until:
                self.bring_back(launcher)
        for launcher in [one for one in self.living if one.status() is not None]:
            self.living.remove(launcher)
            self.has_succeeded |= launcher.status() == 0
            last = launcher.output().strip().rpartition("\n")[2]
            may_end = self.is_rough or self.has_succeeded
            if "is left out" in last or (may_end and any(words in last for words in ROUGH_ENDS)):
                self.counts["hosts left out" if "is left out" in last else "launchers that gave up waiting"] += 1
            elif launcher.status() != 0 and launcher not in self.told_to_go:
                raise AssertionError(f"the launcher {launcher.process.pid} has failed:\n{self.bed.logs()}")

    def bring_back(self, launcher: Launcher) -> None:
        del self.away[launcher]
        launcher.thaw()
        if self.bed.namespaces:
            self.bed.mend(launcher.host)

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.look()
        while not self.has_succeeded and time.monotonic() < end:
            time.sleep(0.01)
            self.look()

    def marks(self) -> dict[Launcher, int]:
        return {launcher: len(launcher.output()) for launcher in self.living}

    def await_change(
        self, marks: dict[Launcher, int], without: Launcher | None = None, unless_out: Launcher | None = None
    ) -> None:
        """Until every other launcher has started a new generation, whose ranks have committed a step."""

        def has_changed() -> bool:
            self.look()
            if unless_out is not None and unless_out not in self.living:
                return True
            news = [one.output()[marks.get(one, 0) :] for one in self.living if one is not without]
            return self.has_succeeded or all(
                "has cost" in text.rpartition("Generation ")[2] and "Generation " in text for text in news
            )

        self.bed.wait(has_changed, "the job to go on")

    def join(self) -> None:
        taken = {launcher.host for launcher in [*self.living, *self.away]}
        host = self.numbers.choice([host for host in self.bed.hosts if host not in taken])
        self.living.append(
            self.bed.launch(host, f"{self.flags} --nproc {self.numbers.choice([1, 1, 2])}", self.program)
        )

    def strike(self, fault: str, victim: Launcher, seconds: float) -> None:
        self.counts[fault] += 1
        self.counts["faults"] += 1
        if any((self.bed.folder / "saved").glob("*.partial")):
            self.counts["of them during a save"] += 1
        text = victim.output()
        if "Generation " in text and "has cost" not in text.rpartition("Generation ")[2]:
            self.counts["of them during a change"] += 1
        if fault == "joins":
            self.join()
        elif fault == "rank kills":
            send(victim.ranks()[-1:], signal.SIGKILL)
        elif fault in ("host kills", "SIGTERMs"):
            self.told_to_go.append(victim)
            victim.signal(signal.SIGKILL if fault == "host kills" else signal.SIGTERM)
        else:
            victim.freeze() if fault == "freezes" else self.bed.cut(victim.host)
            self.away[victim] = time.monotonic() + seconds

    def faults(self) -> list[str]:
        return ["host kills", "SIGTERMs", "rank kills", "freezes", *(["cuts"] if self.bed.namespaces else [])]

    def gentle_turn(self) -> None:
        marks = self.marks()
        victim = self.numbers.choice(self.living)
        fault = self.numbers.choice(self.faults())
        if len(self.living) < 3 or (len(self.living) < 4 and self.numbers.random() < 0.5):
            may_lose_one = len(self.living) == 3
            self.strike("joins", victim, 0)
            if not may_lose_one or self.numbers.random() < 0.3:
                return self.await_change(marks)
            self.pause(self.numbers.uniform(0, 0.25))
            marks, fault = self.marks(), self.numbers.choice(["host kills", "SIGTERMs"])
        self.strike(fault, victim, 1000)
        self.await_change(marks, without=None if fault == "rank kills" else victim)
        if victim in self.told_to_go:
            self.bed.wait(lambda: victim.status() is not None, "a launcher to leave")
        if victim in self.away and not self.has_succeeded:
            marks = self.marks()
            self.bring_back(victim)
            self.await_change(marks, unless_out=victim)
        self.pause(self.numbers.uniform(0, 0.05))

    def rough_turn(self) -> None:
        near = [one for one in self.living if one not in self.away and one not in self.told_to_go]
        has_room = len({*self.living, *self.away}) < len(self.bed.hosts)
        if has_room and (len(near) < 3 or self.numbers.random() < 0.3):
            self.strike("joins", self.bed.launchers[-1], 0)
        elif len(near) >= 2:
            seconds = self.numbers.uniform(0.2, 2.5) * TIMEOUT
            self.strike(self.numbers.choice(self.faults()), self.numbers.choice(near), seconds)
        self.pause(self.numbers.expovariate(1 / 0.4))

    def run(self, faults: int) -> None:
        for _ in range(3):
            self.join()
        started = lambda: all("Generation " in one.output() for one in self.living)  # noqa: E731
        self.bed.wait(started, "the start")
        self.bed.wait(lambda: any(": loss " in one.output() for one in self.living), "the first step")
        if self.is_rough:
            self.bed.wait(lambda: any((self.bed.folder / "saved").glob("step-?????????")), "a checkpoint")
        self.pause(0.3)
        while not self.has_succeeded and self.counts["faults"] < faults:
            self.rough_turn() if self.is_rough else self.gentle_turn()
        self.bed.wait(self.finish, "the end of the job", limit=120)
        self.clear_up()

    def finish(self) -> bool:
        self.look()
        if not self.has_succeeded and len(self.living) < 3 and len({*self.living, *self.away}) < len(self.bed.hosts):
            self.join()
        return self.has_succeeded

    def clear_up(self) -> None:
        """Launchers that have come too late for the job are still waiting for one."""
        for launcher in list(self.away):
            self.bring_back(launcher)
        with contextlib.suppress(AssertionError):
            self.bed.wait(lambda: all(one.status() is not None for one in self.living), "", limit=0.3)
        self.told_to_go += self.living
        for launcher in self.living:
            launcher.signal(signal.SIGTERM)
        self.bed.wait(lambda: not self.bed.processes(), "all processes to end")
        self.look()

    def judge(self, unbroken: bytes) -> None:
        folder = self.bed.folder
        if (folder / "weights").read_bytes() != unbroken:
            raise AssertionError(f"the weights are not those of the unbroken run:\n{self.bed.logs()}")
        resizes = json.loads((folder / "report.json").read_text())["resizes"]
        if not self.is_rough and any(resize["lost_steps"] > 1 for resize in resizes):
            raise AssertionError(f"more than one step was lost: {resizes}")
        outputs = [launcher.output() for launcher in self.bed.launchers[self.first :]]
        self.counts["returns to a checkpoint"] += sum(text.count("resuming from saved") for text in outputs)
        self.counts["returns to a snapshot"] += sum(text.count("resuming from memory") for text in outputs)
        left = [path.name for path in folder.rglob("*") if path.suffix == ".partial" or path.name.startswith(".claim")]
        if left or any("damaged" in text for text in outputs):
            raise AssertionError(f"a checkpoint was damaged, or these are left: {left}\n{self.bed.logs()}")
        shutil.rmtree(folder / "saved", ignore_errors=True)
        (folder / "weights").unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=int, default=250, help="of each job")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    options = parser.parse_args()
    numbers = random.Random(options.seed)
    counts: Counter[str] = Counter()
    with contextlib.closing(Bed(options.build, 5, can_make_namespaces())) as bed:
        if not bed.namespaces:
            print("The cuts: Skipped\nthis user cannot make network namespaces")
        lines = [f"{line} --device cpu --steps {options.steps}" for line in write_workloads(bed.folder).values()]
        unbroken: dict[str, bytes] = {}
        while counts["faults"] < options.faults:
            line = numbers.choice(lines)
            if line not in unbroken:
                bed.run(bed.program(f"{line} --save unbroken{len(unbroken)}"))
                unbroken[line] = (bed.folder / f"unbroken{len(unbroken)}").read_bytes()
            job = Job(bed, numbers, line, counts, is_rough=counts["jobs"] % 2 == 1)
            job.run(min(options.faults, counts["faults"] + max(options.faults // 2, 1)))
            job.judge(unbroken[line])
            counts["jobs"] += 1
            print(f"{counts['faults']} faults after {counts['jobs']} jobs", file=sys.stderr, flush=True)
    print("All weights are those of unbroken runs: " + ", ".join(f"{count} {name}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
