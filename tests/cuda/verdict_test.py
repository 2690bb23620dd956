"""scripts/check-gpu gives the verdict that its stages have earned. The stages here are stand-ins."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

CHECK_GPU = Path(__file__).resolve().parents[2] / "scripts/check-gpu"
A_CARD = 'card) echo "note: the card is: a stand-in" ;;'


class Verdicts(unittest.TestCase):
    def check(self, cases: str, *arguments: str) -> tuple[int, str]:
        """The status and the output, with stages that pass unless these cases of a shell's `case` say otherwise."""
        with tempfile.TemporaryDirectory(prefix="with a space") as name:
            stage = Path(name, "gpu/stage")
            stage.parent.mkdir()
            stage.write_text(f"#!/bin/bash\ncase $1 in {cases} {A_CARD} esac\n")
            stage.chmod(0o755)
            command = [shutil.copy(CHECK_GPU, name), *arguments]
            run = subprocess.run(command, cwd=name, capture_output=True, text=True, check=False)
            if run.returncode != 2:
                self.assertEqual(Path(name, "gpu-check/summary.txt").read_text(), run.stdout)
            return run.returncode, run.stdout + run.stderr

    def expect(self, outcome: tuple[int, str], status: int, pattern: str) -> None:
        self.assertRegex(outcome[1], pattern)
        self.assertEqual(outcome[0], status)

    def test_only_a_whole_run_on_a_card_passes(self) -> None:
        self.expect(self.check(""), 0, r"\nverdict: PASSED: (\d+) of \1 stages")
        self.expect(self.check("", "bands"), 0, "verdict: PARTIAL: 2 of 2")

    def test_a_failure_outweighs_a_skip(self) -> None:
        skip = "memcheck) echo as it lacks a tool; exit 77 ;;"
        self.expect(self.check(skip), 3, "(?s)memcheck: skipped, as it lacks a tool.*verdict: INCOMPLETE")
        self.expect(self.check(skip + "bands) exit 1 ;;"), 1, "verdict: FAILED: .*failed: bands; skipped: memcheck")

    def test_nothing_else_runs_without_a_card(self) -> None:
        self.expect(self.check("card) exit 1 ;;"), 1, "(?s)There is no card.*verdict: FAILED: 0 of .*not run: check")

    def test_a_stage_that_hangs_is_stopped_and_the_later_ones_run(self) -> None:
        self.expect(self.check("tests) sleep 999 ;;", "--seconds", "40"), 1, "(?s)had not ended.*racecheck: passed")

    def test_running_out_of_time_is_no_pass(self) -> None:
        self.expect(self.check("bands) sleep 999 ;;", "--seconds", "5", "bands"), 3, "(?s)time ran out.*INCOMPLETE")

    def test_every_line_of_a_rehearsal_says_so(self) -> None:
        outcome = self.check("bands) echo '| a table' ;;", "--rehearse")
        self.expect(outcome, 0, "verdict: REHEARSED")
        self.assertNotRegex(outcome[1], r"(?im)^(?!\[rehearsal ).|passed")

    def test_slips_are_refused(self) -> None:
        self.expect(self.check("", "band"), 2, "cannot make sense of 'band'")
        self.expect(self.check("", "--seconds", "10m"), 2, "not '10m'")
        self.expect(self.check("", "--wordsim", "absent"), 2, "'absent', which does not exist")


class SanitizerStage(unittest.TestCase):
    """The stage as it runs on a real card, with a stand-in for compute-sanitizer."""

    FOUND = "echo ========= Invalid __global__ write of size 4 bytes; exit 1"
    CLEAN = "echo '[  PASSED  ] 12 tests.'; echo ========= ERROR SUMMARY: 0 errors"

    def status(self, on_the_planted_fault: str, on_the_tests: str) -> int:
        with tempfile.TemporaryDirectory() as name:
            tool = Path(name, "compute-sanitizer")
            tool.write_text(f'#!/bin/sh\ncase "$*" in *gpu_rank*) {on_the_planted_fault};; *) {on_the_tests};; esac\n')
            tool.chmod(0o755)
            environment = {"PATH": f"{name}:{os.environ['PATH']}", "CHECK_REHEARSAL": "false", "CHECK_PYTHON": "true"}
            command = [CHECK_GPU.parent / "gpu/stage", "memcheck"]
            return subprocess.run(command, env=environment, capture_output=True, check=False).returncode

    def test_it_must_find_the_planted_fault_and_nothing_else(self) -> None:
        self.assertEqual(self.status(self.FOUND, self.CLEAN), 0)
        self.assertEqual(self.status(self.CLEAN, self.CLEAN), 1)
        self.assertEqual(self.status(self.FOUND, self.FOUND), 1)

    def test_a_crash_with_status_zero_is_no_pass(self) -> None:
        self.assertEqual(self.status(self.FOUND, "echo ========= ERROR SUMMARY: 0 errors"), 1)

    def test_a_device_that_it_does_not_support_is_a_skip(self) -> None:
        self.assertEqual(self.status("echo Error: Device not supported; exit 1", self.CLEAN), 77)


unittest.main()
