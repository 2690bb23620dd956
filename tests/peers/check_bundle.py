#!/usr/bin/env python3
"""Every stage of check-gpu runs from the unpacked bundle without a card, and its bands find a planted fault."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path("build").resolve()
DATASETS = [Path("/usr/share/datasets"), Path("/usr/share/dictd")]
OF_THE_HOST = r"lib(c|m|dl|rt|pthread|resolv|cudart|cublasLt|cudnn|nccl)\.so"
# Only a shell's tools are on this PATH, so any other program must come from the bundle or from beside Python.
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": ""}


def libraries_of(file: Path) -> dict[str, Path]:
    listing = subprocess.run(["ldd", file], env=ENVIRONMENT, capture_output=True, text=True, check=True).stdout
    assert "not found" not in listing, listing
    return {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (.*) \(0x", listing)}


def check_gpu(
    top: Path, *arguments: str, hidden: list[Path], moved: tuple[Path, Path] | None = None
) -> tuple[int, str]:
    """Runs it in a mount namespace, where the `hidden` folders are empty and `moved` is a folder and its new place."""
    script = 'mount --bind "$1" "$2" && shift 2; while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift'
    command = ["unshare", "-Urm", "sh", "-ec", script + '; exec "$@"', "-", *(moved or (top, top)), *hidden, "--"]
    command += [top / "scripts/check-gpu", "--python", sys.executable, *arguments]
    environment = {**ENVIRONMENT, "HOME": str(top.parent), "PYTHONPATH": str(top.parent / "site")}
    run = subprocess.run(command, cwd=top.parent, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    print(run.stdout, flush=True)
    return run.returncode, run.stdout


def check_libraries_are_packed(top: Path) -> None:
    for file in [*top.glob("bin/*"), *top.glob("lib/paddle_dp/*"), *top.glob("tests/lib/*")]:
        for name, path in libraries_of(file).items():
            assert path.is_relative_to(top) or re.match(OF_THE_HOST, name), f"{file.name} takes {path} from the host"


def check_rehearsal(top: Path) -> None:
    status, output = check_gpu(top, "--rehearse", hidden=[BUILD, *DATASETS])
    assert status == 0 and re.search(r"verdict: REHEARSED: (\d+) of \1 stages", output)
    assert all(line.startswith("[rehearsal ") for line in output.splitlines())
    for stage in ("bands", "bands-amp", "bands-two-ranks", "memcheck", "racecheck", "speed"):
        assert f"] {stage}: went well" in output, stage


def check_the_libraries_of_pytorch_will_do(top: Path) -> None:
    """The toolkit's libraries are moved to where pip puts those that PyTorch depends on."""
    toolkit = libraries_of(top / "lib/paddle_dp/cuda.so")
    (name, runtime), *_ = (item for item in toolkit.items() if item[0].startswith("libcudart"))
    status, output = check_gpu(top, "card", hidden=[runtime.parent])
    assert status == 1 and f"{name} => not found" in output

    packaged = top.parent / "site/nvidia/cuda/lib"
    packaged.mkdir(parents=True)
    status, output = check_gpu(top, "card", hidden=[runtime.parent], moved=(runtime.parent, packaged))
    assert f"the modules link to {packaged / name}" in output
    assert status == 1 and "There is no card to check" in output and "verdict: FAILED" in output


def check_bands_find_a_fault(top: Path) -> None:
    subprocess.run(["cmake", "--build", BUILD, "--target", "planted_fault"], check=True)
    command = [sys.executable, "-B", top / "scripts/gpu/bands.py", "--device", "cpu", "--data", top / "data"]
    command += ["env", "LD_PRELOAD=libplanted_fault.so"]
    environment = {"PATH": f"{BUILD}/bin:{os.defpath}", "LD_LIBRARY_PATH": f"{BUILD}/tests/lib"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    print("With half of the parameters never updated:", run.stdout, sep="\n")
    rows = [row.split(" | ") for row in run.stdout.splitlines()[2:]]
    assert run.returncode == 1 and rows, run.stderr
    assert {row[0] for row in rows if "OUTSIDE" in row[-1]} == {row[0] for row in rows}


def main() -> None:
    if "paddle_dp_nccl" not in (BUILD / "build.ninja").read_text():
        return print("skipped: this build has no GPU modules to bundle")
    if subprocess.run(["unshare", "-Urm", "true"], check=False).returncode != 0:
        return print("skipped: hiding this host's data from the bundle needs a mount namespace")
    with tempfile.TemporaryDirectory(prefix="another host ") as name:
        archive, top = Path(name, "paddle-dp.tar.xz"), Path(name, "paddle-dp").resolve()
        subprocess.run(["scripts/bundle", archive], check=True)
        assert archive.stat().st_size <= 48 << 20
        subprocess.run(["tar", "-C", name, "-xf", archive], check=True)
        check_libraries_are_packed(top)
        check_the_libraries_of_pytorch_will_do(top)
        check_rehearsal(top)
        check_bands_find_a_fault(top)


main()
