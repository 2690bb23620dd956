"""The commands that the wheel installs. Each replaces this process by the program of that name."""

import os
import signal
import sys
from pathlib import Path


def _become(name: str) -> None:
    # So that scripts run in this environment, also if it has not been activated.
    os.environ.setdefault("PYTHON_EXEC", sys.executable)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which the program would inherit.
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("bin") / name, [name, *sys.argv[1:]])


def launch() -> None:
    _become("paddle-launch")


def check() -> None:
    _become("paddle-dp-check")
