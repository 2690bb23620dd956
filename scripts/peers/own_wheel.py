"""Our wheel, for the scripts that run it beside PyTorch."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from runs import ROOT


def unpack_wheel(folder: Path) -> dict[str, str]:
    """Makes the wheel from build/, and returns the variables with which any Python imports it from `folder`."""
    with tempfile.TemporaryDirectory() as made:
        settings = ["--config-settings", "build-dir=build", "--wheel-dir", made]
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", str(ROOT), *settings], check=True)
        with zipfile.ZipFile(next(Path(made).iterdir())) as wheel:
            wheel.extractall(folder)
    return {"PYTHONPATH": str(folder)}
