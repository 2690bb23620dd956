"""Elastic jobs of the real programs, whose hosts come and go.

Usage: scenarios.py BUILD_FOLDER [unittest's arguments]
"""

import json
import re
import shutil
import signal
import sys
import time
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts/elastic"))
from bed import Bed, can_make_namespaces, send, write_workloads

BUILD = Path(sys.argv.pop(1))
# A job runs until the file "enough" exists. Its next generation then only saves what it has restored.
ENDLESS = ["sh", "-c", 'if [ -e enough ]; then n=0; else n=100000000; fi; exec nice "$0" "$@" --steps $n']


class Scenario(unittest.TestCase):
    namespaces = False

    def setUp(self):
        if self.namespaces and not can_make_namespaces():
            self.skipTest("this user cannot make network namespaces")
        self.bed = Bed(BUILD, 5, self.namespaces)
        self.addCleanup(self.bed.close)
        self.folder = self.bed.folder
        self.workloads = write_workloads(self.folder)
        self.prefix, self.variables, self.early_resizes = [], {}, 0

    def skipTest(self, reason):
        print(f"\n{self.id()}: Skipped\n{reason}", flush=True)  # As scripts/test counts them.
        super().skipTest(reason)

    def plan(self, workload, flags="--nnodes 2:4", more=""):
        self.line = self.workloads[workload]
        self.flags = f"--last_call 0.5 --master {self.bed.masters} {flags}"
        outputs = f"--save weights --report report.json {more}"
        self.program = [*self.prefix, *ENDLESS, *self.bed.program(f"{self.line} {outputs}")]

    def join(self, host, flags=""):
        return self.bed.launch(host, f"{self.flags} {flags}", self.program, **self.variables)

    def start(self, hosts, flags=""):
        """Returns the launchers, the leader first, once they have taken some steps."""
        launchers = [self.join(host, flags) for host in range(1, hosts + 1)]
        self.await_steps(launchers)
        # On a busy machine, a host may have missed the last call.
        self.early_resizes = max(launcher.output().count("has cost") for launcher in launchers)
        leader = re.findall(r"led by .*pid (\d+)", launchers[0].output())[-1]
        return sorted(launchers, key=lambda launcher: launcher.process.pid != int(leader))

    def status(self, host=1):
        return self.bed.run(self.bed.program("paddle-launch --status"), host)

    def await_steps(self, launchers):
        for launcher in launchers:
            self.see(launcher, f"on {len(launchers)} host")
        at_work = re.compile(r"^ +0 +\S+ +\d+ +\d\d", re.MULTILINE)
        self.bed.wait(lambda: at_work.search(self.status(launchers[0].host)), "ten steps")

    def see(self, launcher, pattern, after=0):
        self.bed.wait(lambda: re.search(pattern, launcher.output()[after:], re.DOTALL), pattern)

    def change(self, witness, action, hosts):
        """Does `action`, and waits until the job has committed a step on so many hosts."""
        after = len(witness.output())
        result = action()
        self.see(witness, rf"on {hosts} host\(s\), led by.*has cost", after)
        return result

    def end_of(self, launcher):
        self.bed.wait(lambda: launcher.status() is not None, "a launcher's end")
        return launcher.status()

    def finish(self, launchers):
        """Ends the job through one more generation, and compares it with an unbroken run. Returns its resizes."""
        (self.folder / "enough").touch()
        send(launchers[-1].ranks()[:1], signal.SIGKILL)
        self.assertEqual([self.end_of(launcher) for launcher in launchers], [0] * len(launchers), self.bed.logs())
        report = json.loads((self.folder / "report.json").read_text())
        line = f"{self.line} --steps {report['steps']} --save unbroken --report unbroken.json"
        self.bed.run([*self.prefix, *self.bed.program(line)])
        self.assertTrue((self.folder / "weights").read_bytes() == (self.folder / "unbroken").read_bytes())
        self.assertEqual(report["losses"], json.loads((self.folder / "unbroken.json").read_text())["losses"])
        return report["resizes"][self.early_resizes : -1]


class OnLoopback(Scenario):
    def test_the_first_host_dies_and_another_joins(self):
        self.plan("gpt", more="--tensorboard curves")
        first, second, third = self.start(3)
        self.change(second, lambda: first.signal(signal.SIGKILL), 2)
        fourth = self.change(second, lambda: self.join(4, "--nproc 2"), 3)
        self.assertRegex(self.status(), r"generation \d, on 2 host.*its launcher has died; it cost [01] step")
        loss, growth = self.finish([second, third, fourth])
        self.assertEqual((loss["world_size"], growth["world_size"], growth["lost_steps"]), (2, 4, 0))
        self.assertLessEqual(loss["lost_steps"], 1)
        self.assertIn(f"(pid {fourth.process.pid}) has joined", growth["cause"])
        curves = b"".join(path.read_bytes() for path in (self.folder / "curves").iterdir())
        for text in (b"resizes/stall_s", b"its launcher has died"):
            self.assertIn(text, curves)

    def test_two_neighbours_leave_at_once_and_lose_nothing(self):
        self.plan("sparse", "--nnodes 1:4")
        stays, *leave = self.start(4)
        self.change(stays, lambda: [launcher.signal(signal.SIGTERM) for launcher in leave], 1)
        self.assertEqual([self.end_of(launcher) for launcher in leave], [143] * 3)
        self.assertEqual({resize["lost_steps"] for resize in self.finish([stays])}, {0})

    def test_a_spare_takes_over_when_all_members_leave(self):
        self.plan("keyed", "--nnodes 1:2")
        members = self.start(2)
        spare = self.join(3)
        self.bed.wait(lambda: "waits to join" in self.status(), "the spare")
        self.change(spare, lambda: [launcher.signal(signal.SIGTERM) for launcher in members], 1)
        self.assertEqual({resize["lost_steps"] for resize in self.finish([spare])}, {0})

    def test_a_spare_that_outlives_all_members_does_not_start_afresh(self):
        self.plan("gpt", "--nnodes 1:2")
        members = self.start(2)
        spare = self.join(3)
        self.bed.wait(lambda: "waits to join" in self.status(), "the spare")
        time.sleep(0.5)
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for launcher in members:
                launcher.signal(number)
        self.assertEqual(self.end_of(spare), 1)
        self.assertRegex(spare.output(), r"the state after step \d+ has been lost")

    def test_an_unfit_newcomer_does_not_end_the_job(self):
        self.plan("gpt", "--nnodes 1:3 --max_restart 0")
        (first,) = self.start(1)
        for program in ([*self.program, "--seed", "5"], [*self.program, "--data", "missing"], ["true"]):
            self.program = program
            stranger = self.change(first, lambda: self.join(2), 1)
            self.assertEqual(self.end_of(stranger), 1)
            self.assertIn("is left out, as the job has failed to start with it", stranger.output())
        self.assertEqual(set(re.findall(r"has cost (\d+) step", first.output())), {"0"})

    def test_a_job_saves_before_it_gives_up(self):
        self.plan("gpt", "--nnodes 1:2 --max_restart 0", "--checkpoint-dir saved --checkpoint-every 0")
        launchers = self.start(2)
        send(launchers[1].ranks(), signal.SIGSEGV)
        self.assertEqual([self.end_of(launcher) for launcher in launchers], [128 + signal.SIGSEGV] * 2)
        (checkpoint,) = self.folder.glob("saved/step-*")
        self.assertGreaterEqual(int(checkpoint.name.removeprefix("step-")), 8)

    def test_a_ranks_sigterm_makes_its_host_leave(self):
        self.plan("keyed", more="--checkpoint-dir saved --checkpoint-every 0")
        *stay, leaves = self.start(3)
        self.change(stay[0], lambda: send(leaves.ranks(), signal.SIGTERM), 2)
        self.assertEqual(self.end_of(leaves), 143)
        (resize,) = self.finish(stay)
        self.assertEqual(resize["lost_steps"], 0)
        self.assertTrue((self.folder / f"saved/step-{resize['step']:09}").exists())

    def test_too_few_hosts_save_and_wait(self):
        self.plan("sharded", more="--checkpoint-dir saved --checkpoint-every 0")
        first, second = self.start(2)
        first.signal(signal.SIGKILL)
        self.see(second, "Only 1 of the 2 hosts")
        self.bed.wait(lambda: list(self.folder.glob("saved/step-?????????")) and not second.ranks(), "a checkpoint")
        self.assertRegex(self.status(), "ended by its launcher(.|\n)*the job waits, as only 1 of the 2 hosts")
        third = self.change(second, lambda: self.join(3), 2)
        (resize,) = self.finish([second, third])
        self.assertRegex(resize["cause"], "has died; .* has joined")

    def test_the_wait_has_a_limit(self):
        self.plan("gpt", "--nnodes 2:3 --join_timeout 4")
        first, second = self.start(2)
        second.signal(signal.SIGKILL)
        self.assertEqual(self.end_of(first), 1)
        self.assertIn("after 4 s, only 1 of the 2 hosts that the job needs are left", first.output())

    def lose_all_but_one_of_three(self, more):
        self.plan("gpt", "--nnodes 1:3", more)
        stays, *others = self.start(3)
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for launcher in others:
                launcher.signal(number)
        return stays

    def test_a_greater_loss_is_named(self):
        stays = self.lose_all_but_one_of_three("")
        self.assertEqual(self.end_of(stays), 1)
        self.assertRegex(stays.output(), r"the state after step \d+ has been lost .* the slices of rank \d of 3")
        self.assertFalse((self.folder / "weights").exists())

    def test_a_state_that_every_host_has_needs_only_one(self):
        stays = self.lose_all_but_one_of_three("--no-sharded-update")
        self.see(stays, "resuming from memory.*has cost")
        self.finish([stays])

    def test_a_greater_loss_goes_back_to_the_checkpoint(self):
        stays = self.lose_all_but_one_of_three("--checkpoint-dir saved --checkpoint-every 3")
        self.see(stays, "going back to the checkpoint.*has cost")
        self.finish([stays])

    def test_without_snapshots_a_change_goes_through_a_checkpoint(self):
        self.plan("gpt", "--nnodes 1:2 --snapshot_every 0", "--checkpoint-dir saved --checkpoint-every 0")
        (first,) = self.start(1)
        self.join(2)
        self.see(first, r"on 2 host.*resuming from saved/step-.*has cost 0 step")

    def test_a_host_that_keeps_failing_is_left_out(self):
        self.plan("gpt")
        *stay, bad = self.start(3)
        for hosts in (3, 3, 2):
            self.change(stay[0], lambda: send(bad.ranks(), signal.SIGKILL), hosts)
        self.assertEqual(self.end_of(bad), 1)
        self.assertIn("is left out after 3 faults, the last of which: rank", stay[0].output())
        self.finish(stay)

    def test_a_host_that_keeps_freezing_is_left_out(self):
        self.plan("gpt", "--nnodes 1:2 --host_timeout 0.5")
        stays, bad = self.start(2)
        for _ in range(2):
            self.change(stays, bad.freeze, 1)
            self.change(stays, bad.thaw, 2)
        self.change(stays, bad.freeze, 1)
        bad.thaw()
        self.assertEqual(self.end_of(bad), 1)
        self.assertIn("is left out after 3 faults, the last of which: it fell silent", bad.output())

    def test_max_restart_needs_no_checkpoints(self):
        self.plan("keyed")
        launcher = self.bed.launch(1, "--nproc 2 --max_restart 2", self.program)
        self.bed.wait(lambda: "step 1:" in launcher.output() and re.search(r" \d\d+  ", self.status()[-70:]), "steps")
        send(launcher.ranks()[:1], signal.SIGKILL)
        self.see(launcher, r"resuming from memory at step \d+\n.*: loss")
        (resize,) = self.finish([launcher])
        self.assertIn("was killed by SIGKILL", resize["cause"])

    def test_a_program_of_ones_own(self):
        rank = str(BUILD.resolve() / "tests/bin/restarting_rank")
        unbroken = self.bed.run([rank])
        for phase, step in [("loop", 11), ("trainer", 11), ("last epoch", 14), ("stop", 8), ("divergence", 4)]:
            shutil.rmtree(self.folder / "saved")
            launcher = self.bed.launch(1, "--nproc 3 --max_restart 1", [rank, phase])
            self.assertEqual(self.end_of(launcher), 0, self.bed.logs())
            self.assertRegex(launcher.output(), f"the {phase} goes on at step {step}\n")
            self.assertIn(unbroken.splitlines()[-1], launcher.output())

    def script(self, text, flags="--nnodes 2:3"):
        self.flags, self.program = f"--last_call 0.3 --master {self.bed.masters} {flags}", ["sh", "-c", text]

    def test_other_programs_start_again_with_the_new_size(self):
        self.script(
            'echo "$RANK of $WORLD_SIZE, $TORCHELASTIC_RESTART_COUNT of $TORCHELASTIC_MAX_RESTARTS"; '
            "[ -e enough ] || exec sleep 600"
        )
        first, second = self.join(1), self.join(2)
        self.see(second, "of 2, 0 of 3")
        third = self.join(3)
        self.see(third, "2 of 3, 1 of 3")
        spare = self.join(4)
        self.bed.wait(lambda: f"(pid {spare.process.pid}) waits to join" in self.status(), "the spare")
        (self.folder / "enough").touch()
        first.signal(signal.SIGKILL)
        self.assertEqual([self.end_of(launcher) for launcher in (second, third, spare)], [0, 0, 0])
        self.assertIn("2 of 3, 2 of 3", spare.output())

    def test_an_error_in_the_program_ends_the_job_without_shrinking_it(self):
        self.script("[ $RANK = 2 ] || exec sleep 600; echo bad sample; exit 7", "--nnodes 1:3 --last_call 60")
        for launcher in [self.join(host) for host in (1, 2, 3)]:
            self.assertEqual(self.end_of(launcher), 7)
            self.assertRegex(launcher.output(), r"bad sample\n.*That is failure 4, and --max_restart is 3")
            self.assertEqual(set(re.findall(r"on (\d) host", launcher.output())), {"3"})

    def test_ctrl_c_stops_all_hosts(self):
        self.script("echo up; exec sleep 600")
        launchers = [self.join(1), self.join(2)]
        self.see(launchers[1], "up")
        launchers[1].signal(signal.SIGINT)
        self.assertEqual([self.end_of(launcher) for launcher in launchers], [130, 130])

    def test_joining_needs_the_secret_and_the_same_terms(self):
        self.script("echo up; exec sleep 600", "--nnodes 1:3")
        self.variables = {"PADDLE_DP_JOB_TOKEN": "right"}
        member = self.join(1)
        self.see(member, "up")
        other_job, other_range = self.join(2, "--job_id other"), self.join(3, "--nnodes 1:4")
        self.variables = {"PADDLE_DP_JOB_TOKEN": "wrong"}
        for stranger, reason in [(self.join(4), "secret differs"), (other_job, "'other'"), (other_range, "1:4")]:
            self.assertEqual(self.end_of(stranger), 1)
            self.assertRegex(stranger.output(), "refused by .*" + reason)
        self.assertNotIn("Generation 2", member.output())


class BetweenNamespaces(Scenario):
    namespaces = True

    def cut_freeze_and_sigterm(self, workload):
        self.plan(workload, "--nnodes 2:4 --host_timeout 1")
        first, second, third = self.start(3)
        self.change(second, lambda: self.bed.cut(first.host), 2)
        self.see(first, "too few of the job's hosts are in reach")
        self.change(second, lambda: self.bed.mend(first.host), 3)
        self.see(first, "drops its state")
        self.change(third, second.freeze, 2)
        self.change(third, second.thaw, 3)
        self.change(first, lambda: third.signal(signal.SIGTERM), 2)
        resizes = self.finish([first, second])
        self.assertEqual([resize["world_size"] for resize in resizes], [2, 3, 2, 3, 2])
        for resize, most in zip(resizes, [1, 0, 1, 0, 0], strict=True):
            self.assertLessEqual(resize["lost_steps"], most)
        print(f"\n{self.id()}: stalls of", *(f"{resize['stall_s']:.2f}" for resize in resizes), "s")
        return first.output() + second.output() + third.output()

    def test_a_sharded_update(self):
        self.assertIn("back end gloo", self.cut_freeze_and_sigterm("gpt"))

    def test_a_keyed_table(self):
        self.cut_freeze_and_sigterm("keyed")

    def test_sharded_parameters(self):
        self.cut_freeze_and_sigterm("sharded")

    def test_simulated_cards(self):
        doubles = BUILD.resolve() / "tests/lib/libgpu_doubles.so"
        if not doubles.exists():
            self.skipTest("the GPU module has not been built")
        (self.folder / "libcuda.so.1").touch()  # It hides a real driver from the launcher.
        self.variables = {"CUDA_VISIBLE_DEVICES": "0", "LD_LIBRARY_PATH": str(self.folder)}
        self.prefix = ["env", f"LD_PRELOAD={doubles}", f"TMPDIR={self.folder}", "CUDA_VISIBLE_DEVICES=0"]
        self.workloads["gpt"] = self.workloads["gpt"].replace("--width 64", "--width 8") + " --amp off"
        self.assertIn("back end nccl", self.cut_freeze_and_sigterm("gpt"))

    def test_of_two_halves_only_the_leaders_goes_on(self):
        self.plan("gpt", "--nnodes 1:4 --host_timeout 1", "--no-sharded-update")
        first, second, *others = self.start(4)
        self.change(first, lambda: self.bed.cut(*(launcher.host for launcher in others)), 2)
        for launcher in others:
            self.see(launcher, "too few of the job's hosts are in reach")
        time.sleep(1.5)
        self.assertFalse([launcher for launcher in others if "lost host" in launcher.output() or launcher.ranks()])
        self.change(first, lambda: self.bed.mend(*(launcher.host for launcher in others)), 4)
        self.finish([first, second, *others])

    def test_a_frozen_host_neither_keeps_the_folder_nor_writes_later(self):
        self.plan("gpt", "--nnodes 2:3 --host_timeout 1", "--checkpoint-dir saved --checkpoint-every 1")
        frozen, *others = self.start(3)
        self.change(others[0], frozen.freeze, 2)
        self.finish(others)
        files = lambda: {path: path.stat().st_mtime_ns for path in self.folder.glob("saved/**/*")}  # noqa: E731
        before = files()
        send(frozen.frozen, signal.SIGCONT)
        time.sleep(1)
        frozen.thaw()
        self.assertEqual(self.end_of(frozen), 1)
        self.assertEqual(files(), before)

    def test_the_host_file_is_followed(self):
        remote_shell = self.folder / "remote-shell"
        remote_shell.write_text(
            f'#!/bin/sh\nhost=$1; shift\nexec nsenter -t "$(cat {self.folder}/$host.pid)" -n -u -m '
            'env -i PATH="$PATH" HOME=/nonexistent sh -c "$*"\n'
        )
        remote_shell.chmod(0o755)
        self.plan("gpt")
        hosts = self.folder / "hosts"
        hosts.write_text("h2\nh3 slots=2\n")
        flags = "--hostfile hosts --nnodes 1:3 --last_call 1"
        parent = self.bed.launch(1, flags, self.program, OMPI_MCA_plm_rsh_agent=str(remote_shell))
        self.see(parent, r"3 rank\(s\) on 2 host")
        self.await_steps([parent] * 2)
        hosts.write_text("h2 slots=many\n")
        self.see(parent, "the job keeps its hosts for now")
        self.change(parent, lambda: hosts.write_text("h2\nh3 slots=2\nh4\n"), 3)
        hosts.write_text("h2\nlocalhost\n")
        self.see(parent, "has a loopback address.*keeps its hosts")
        self.change(parent, lambda: hosts.write_text("h5\n"), 1)
        (self.folder / "enough").touch()
        hosts.write_text("h5\nh2\n")
        self.assertEqual(self.end_of(parent), 0, self.bed.logs())
        report = json.loads((self.folder / "report.json").read_text())
        self.assertEqual({resize["lost_steps"] for resize in report["resizes"]}, {0})
        self.bed.run(self.bed.program(f"{self.line} --steps {report['steps']} --save unbroken"))
        self.assertTrue((self.folder / "weights").read_bytes() == (self.folder / "unbroken").read_bytes())


if __name__ == "__main__":
    unittest.main()
