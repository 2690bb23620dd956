"""The back end "paddle_dp" against Gloo: on 2 and 3 ranks, on two hosts, under both launchers, on two PyTorches.
The scripts in torch_backend/ are the ranks. Each compares the two back ends itself."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from own_wheel import unpack_wheel
from runs import ROOT

sys.path.append(str(ROOT / "scripts/elastic"))
from bed import Bed, can_make_namespaces

RANKS = Path(__file__).resolve().with_name("torch_backend")


def run(what, command, variables):
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", **variables}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    report(what, done.returncode, done.stdout + done.stderr)


def report(what, status, output):
    verdicts = [line.split("passed: ")[1] for line in output.splitlines() if "passed: " in line]
    if status != 0 or not verdicts:
        sys.exit(f"{what} failed:\n{output}")
    print(f"{what}: {verdicts[0]}", flush=True)


def launched(python, ranks, script, *arguments):
    flags = ["--nproc_per_node", str(ranks), "--devices", "cpu"]
    return [ROOT / "build/bin/paddle-launch", *flags, python, RANKS / script, *arguments]


def by_torchrun(python, ranks, script):
    flags = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    return [python, "-m", "torch.distributed.run", *flags, RANKS / script]


def on_two_hosts(python, variables):
    """Rank 0 is alone on its host. torchrun's master has a name that stands for loopback there."""
    if not can_make_namespaces():
        return print("skipped: two hosts need the right to make network namespaces")
    bed = Bed(ROOT / "build", 2, namespaces=True)
    try:
        environment = {**bed.variables, **variables, "GLOO_SOCKET_IFNAME": "eth0"}
        hosts = []
        for host in bed.hosts:
            flags = f"--nnodes=2 --node-rank={host - 1} --nproc-per-node={host} --master-addr=h1".split()
            command = bed.on(host, [python, "-m", "torch.distributed.run", *flags, str(RANKS / "collectives.py")])
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            hosts.append(subprocess.Popen(command, cwd=bed.folder, env=environment, **output))
        outputs = "".join(host.communicate(timeout=600)[0] for host in hosts)
        assert "shm+gloo" in outputs, outputs
        report("collectives on two hosts", any(host.returncode for host in hosts), outputs)
    finally:
        bed.close()


with tempfile.TemporaryDirectory() as unpacked:
    wheel = unpack_wheel(Path(unpacked))
    older = subprocess.check_output([ROOT / "scripts/peers/older-torch"], text=True).strip()
    for interpreter in (sys.executable, older):
        run("collectives on 2 ranks, under torchrun", by_torchrun(interpreter, 2, "collectives.py"), wheel)
        run("collectives on 3 ranks", launched(interpreter, 3, "collectives.py"), wheel)
        on_two_hosts(interpreter, wheel)
        run("training", launched(interpreter, 2, "training.py"), wheel)
    # Beside Paddle, conda's stand-in for libgomp hangs at exit once anything has called it, even ctypes.
    with_gnu_openmp = {**wheel, "LD_PRELOAD": subprocess.getoutput("g++ -print-file-name=libgomp.so.1")}
    for order in ("before", "after"):
        run(f"Paddle, imported {order}", launched(sys.executable, 2, "paddle_arrays.py", order), with_gnu_openmp)
    run("Hugging Face", launched(sys.executable, 2, "hugging_face.py"), wheel)
