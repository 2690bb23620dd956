"""The build back end of `pip wheel .`: builds with CMake, lays out the package, and has auditwheel add the libraries.

Settings, as in `pip wheel . --config-settings build-dir=build`:
  build-dir  A CMake build folder to use or make; by default build-wheel.
  cmake      More arguments for CMake's first run there.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = {"paddle-launch": "launch", "paddle-dp-check": "check"}
LIBRARIES = ["base", "runtime", "rendezvous", "collectives", "c", "imperative", "executor"]
# Each is in the wheel if the build has found what it needs.
MODULES = ["gloo", "mpi", "cuda", "nccl"]
# A cluster has its own MPI. NVIDIA's libraries come with PyTorch or with the toolkit.
FROM_THE_HOST = ["libmpi.so*", "libcuda*", "libcublas*", "libcudnn*", "libnccl*"]
NVIDIA_WHEELS = ["cu13", "cuda_runtime", "cublas", "cudnn", "nccl"]

Settings = dict[str, str] | None


def run(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def version() -> str:
    return re.findall(r"project\(PaddleDP VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]


def metadata() -> str:
    fields = {
        "Metadata-Version": "2.4",
        "Name": "paddle-dp",
        "Version": version(),
        "Summary": "Fast collectives with named errors, a torch.distributed back end, and a launcher",
        "License-Expression": "MIT",
        "Requires-Python": ">=3.11",
        "Description-Content-Type": "text/markdown",
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items()) + "\n" + (ROOT / "README.md").read_text()


def compile_all(build: Path, cmake_arguments: list[str]) -> None:
    if not (build / "build.ninja").exists():
        options = [f"-DPython3_EXECUTABLE={sys.executable}", "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG", *cmake_arguments]
        subprocess.run(["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *options], check=True)
    known = set(re.findall(r"^([\w-]+):", run("cmake", "--build", build, "--target", "help"), re.MULTILINE))
    if "paddle_dp_python" not in known:
        sys.exit("The package needs the headers of DLPack and of Python: run scripts/packages build")
    targets = ["paddle_dp_python", *PROGRAMS, *sorted({f"paddle_dp_{name}" for name in MODULES} & known)]
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    subprocess.run(["cmake", "--build", build, "--parallel", jobs, "--target", *targets], check=True)


def add_binary(source: Path, target: Path, *folders: str) -> None:
    """`folders` are where it looks for libraries, before those outside the build folder in which it looked so far."""
    target.parent.mkdir(exist_ok=True)
    shutil.copy(source, target)
    run("strip", "--strip-unneeded", target)
    outside = [folder for folder in run("patchelf", "--print-rpath", target).strip().split(":") if folder[:1] == "/"]
    run("patchelf", "--set-rpath", ":".join([*folders, *outside]), target)


def lay_out(build: Path, top: Path) -> None:
    package = top / "paddle_dp"
    shutil.copytree(ROOT / "bindings/python/paddle_dp", package, ignore=shutil.ignore_patterns("__pycache__"))
    add_binary(build / "python/paddle_dp/_native.abi3.so", package / "_native.abi3.so", "$ORIGIN/lib")
    for name in PROGRAMS:
        add_binary(build / "bin" / name, package / "bin" / name, "$ORIGIN/../lib")
    for name in LIBRARIES:
        library = build / f"lib/libpaddle_dp_{name}.so"
        add_binary(library, package / "lib" / run("patchelf", "--print-soname", library).strip(), "$ORIGIN")
    nvidia = [f"$ORIGIN/../../../nvidia/{name}/lib" for name in NVIDIA_WHEELS]
    for name in MODULES:
        if (module := build / f"lib/paddle_dp/{name}.so").exists():
            folders = ["$ORIGIN/..", *(nvidia if name in ("cuda", "nccl") else [])]
            add_binary(module, package / "lib/paddle_dp" / module.name, *folders)

    info = top / f"paddle_dp-{version()}.dist-info"
    (info / "licenses").mkdir(parents=True)
    for licence in ("LICENSE", "docs/licences.md"):
        shutil.copy(ROOT / licence, info / "licenses")
    (info / "METADATA").write_text(metadata())
    tag = "cp311-abi3-" + re.sub("[-.]", "_", sysconfig.get_platform())
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: paddle-dp\nRoot-Is-Purelib: false\nTag: {tag}\n")
    scripts = "".join(f"{name} = paddle_dp._programs:{function}\n" for name, function in PROGRAMS.items())
    (info / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: object = None) -> str:
    settings = config_settings or {}
    build = ROOT / settings.get("build-dir", "build-wheel")
    compile_all(build, shlex.split(settings.get("cmake", "")))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        lay_out(build, scratch / "tree")
        run(sys.executable, "-m", "wheel", "pack", scratch / "tree", "--dest-dir", scratch)
        # It renames the libraries that it copies, so that they cannot be taken for PyTorch's or Python's own.
        exclusions = [f"--exclude={pattern}" for pattern in FROM_THE_HOST]
        run(sys.executable, "-m", "auditwheel", "repair", *exclusions, "-w", scratch / "whole", *scratch.glob("*.whl"))
        (wheel,) = (scratch / "whole").iterdir()
        shutil.move(wheel, Path(wheel_directory, wheel.name))
        return wheel.name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    name = f"paddle_dp-{version()}"
    with (
        tarfile.open(Path(sdist_directory, f"{name}.tar.gz"), "w:gz") as archive,
        tempfile.NamedTemporaryFile("w") as info,
    ):
        for file in run("git", "-C", ROOT, "ls-files", "-z").split("\0")[:-1]:
            archive.add(ROOT / file, f"{name}/{file}")
        print(metadata(), file=info, flush=True)
        archive.add(info.name, f"{name}/PKG-INFO")
    return f"{name}.tar.gz"
