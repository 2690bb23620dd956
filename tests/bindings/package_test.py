"""Tests the installed package, with no PyTorch. Each case launches ranks of ranks.py, which assert what they get."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import paddle_dp

PROGRAMS = Path(sys.executable).parent
RANKS = str(Path(__file__).with_name("ranks.py"))


class Package(unittest.TestCase):
    def setUp(self):
        self.folder = self.enterContext(tempfile.TemporaryDirectory())
        self.log = Path(self.folder, "output")

    def start(self, ranks, *program, **variables):
        # No environment is activated, and no compiler or other program is in reach.
        environment = {"HOME": self.folder, "PATH": "/nowhere", **variables}
        flags = ["--nproc_per_node", str(ranks), "--devices", "cpu", "--job_id", f"package{os.getpid()}"]
        with self.log.open("w") as log:
            command = [PROGRAMS / "paddle-launch", *flags, *program]
            job = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)
        self.addCleanup(lambda: (job.kill(), job.wait()))
        return job

    def output_of(self, ranks, *program, status=0, **variables):
        self.assertEqual(self.start(ranks, *program, **variables).wait(120), status, self.log.read_text())
        return self.log.read_text()

    def once(self, read, pattern):
        deadline = time.monotonic() + 60
        while not (found := re.search(pattern, text := read())) and time.monotonic() < deadline:
            time.sleep(0.1)
        self.assertTrue(found, text)
        return found

    def status(self):
        command = [PROGRAMS / "paddle-launch", "--status", "--job_id", f"package{os.getpid()}"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def test_it_needs_only_the_c_and_cxx_libraries(self):
        package = Path(paddle_dp.__file__).parent
        self.assertTrue((package / "py.typed").exists())
        for binary in [package / "_native.abi3.so", *package.glob("bin/*"), package / "lib/paddle_dp/gloo.so"]:
            needed = re.findall(r"(\S+) => (.*) ", subprocess.check_output(["ldd", binary], text=True))
            outside = {name.split(".")[0] for name, path in needed if not path.startswith(str(package.parent))}
            self.assertLessEqual(outside, {"libc", "libm", "libstdc++", "libgcc_s", "libz", "libpthread", "libdl"})

    def test_the_check_passes(self):
        self.assertIn("verdict: PASSED", self.output_of(2, "paddle-dp-check", "collectives", "training"))

    def test_collectives(self):
        for ranks in (1, 3):
            self.assertEqual(self.output_of(ranks, RANKS, "collectives").count("all is well"), ranks)

    def test_other_threads_run_during_a_wait(self):
        self.output_of(2, RANKS, "other_threads_run")

    def test_forked_children_disturb_nothing(self):
        self.assertIn("cannot use its parent's communicator", self.output_of(2, RANKS, "fork"))

    def test_ranks_meet_in_a_store_of_their_own(self):
        self.output_of(3, RANKS, "own_store")

    def test_a_mismatch_names_both_calls(self):
        said = "rank 0 calls all_reduce #1 of 4 float32 (sum), but rank 1 calls all_reduce #1 of 4 int32 (sum)"
        self.assertIn(said, self.output_of(2, RANKS, "mismatch", status=1))

    def test_a_dead_rank_is_named(self):
        output = self.output_of(2, RANKS, "die")
        self.assertIn("peer 1: rank 0: barrier #1: rank 1 has died", output)
        self.assertIn("peer 1: rank 0: receive #1: rank 1 has died", output)

    def test_an_exception_does_not_wait_for_started_calls(self):
        self.assertIn("ZeroDivisionError", self.output_of(2, RANKS, "raise_during_a_call", status=1))

    def test_a_send_that_nobody_takes_does_not_hold_up_the_exit(self):
        self.assertIn("rank 0 has given up: SystemExit", self.output_of(2, RANKS, "leave_a_send", "close"))
        self.assertIn("has ended without waiting for a call", self.output_of(2, RANKS, "leave_a_send", "exit"))

    def test_a_receive_from_any_rank_sees_a_later_death(self):
        self.assertIn("rank 2 has died", self.output_of(3, RANKS, "die_after_another_has_left"))

    def test_callbacks_threads_and_signal_handlers_end_well(self):
        for scenario in ("drop_a_group_in_its_callback", "daemon_thread", "call_in_a_signal_handler"):
            with self.subTest(scenario):
                self.output_of(2, RANKS, scenario)

    def test_status_shows_a_wait_and_ctrl_c_ends_it(self):
        for wait, shown in [
            ("blocking", "all_reduce #1 of 8"),
            ("started", "barrier #1"),
            ("message", "receive #1 of 8"),
        ]:
            with self.subTest(wait):
                job = self.start(2, RANKS, "wait_for_ever", wait)
                pid = self.once(self.status, rf"0 +\S+ +(\d+) .*in {shown}.*waiting for rank 1")[1]
                os.kill(int(pid), signal.SIGINT)
                self.assertNotEqual(job.wait(60), 0)
                self.assertIn("KeyboardInterrupt", self.log.read_text())

    def test_ctrl_c_ends_a_join_and_status_shows_a_plain_script(self):
        job = self.start(2, RANKS, "never_join")
        self.once(self.status, r"1 +\S+ +\d+ +- +sleeping, with no paddle-dp communicator")
        os.kill(int(self.once(self.status, r"0 +\S+ +(\d+) .*joining")[1]), signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(60)
        self.assertIn("KeyboardInterrupt", self.log.read_text())


unittest.main()
