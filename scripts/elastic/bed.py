"""Hosts on one machine, for elastic jobs: network namespaces on a bridge, or else only launchers on loopback."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

DIES_WITH_US = ["setpriv", "--pdeathsig", "KILL"]


def can_make_namespaces() -> bool:
    probe = ["unshare", "--net", "--uts", "--mount", "ip", "link", "add", "hub", "type", "bridge"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def descendants(pid: int) -> list[int]:
    try:
        tasks = list(Path(f"/proc/{pid}/task").iterdir())
        children = [int(child) for task in tasks for child in (task / "children").read_text().split()]
    except (FileNotFoundError, ProcessLookupError):  # It has just ended.
        return []
    return [one for child in children for one in [child, *descendants(child)]]


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def free_port() -> int:
    """Below the range that the system hands out, so that no rank takes it meanwhile."""
    while True:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port := random.SystemRandom().randrange(10000, 20000)))
            return port


class Launcher:
    def __init__(self, host: int, command: list[str], folder: Path, log: Path, variables: dict[str, str]) -> None:
        self.host, self.log = host, log
        # In a session of its own: a group with a frozen process gets SIGHUP when the shell that started it goes.
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.frozen: list[int] = []

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def status(self) -> int | None:
        return self.process.poll()

    def ranks(self) -> list[int]:
        return descendants(self.process.pid)[1:]  # The first is their keeper.

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def freeze(self) -> None:
        self.signal(signal.SIGSTOP)
        self.frozen = descendants(self.process.pid)
        send(self.frozen, signal.SIGSTOP)

    def thaw(self) -> None:
        """The ranks first, which gives them the best chance to do harm."""
        send(self.frozen, signal.SIGCONT)
        self.frozen = []
        self.signal(signal.SIGCONT)


class Bed:
    """The hosts h1, h2 and so on share a folder. As on Debian, each resolves its own name to 127.0.1.1."""

    def __init__(self, build: Path, hosts: int, namespaces: bool, rate: str = "") -> None:
        self.build, self.hosts, self.namespaces = build.resolve(), range(1, hosts + 1), namespaces
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "OMP_NUM_THREADS": "1"}
        self.launchers: list[Launcher] = []
        self.holders: list[subprocess.Popen[bytes]] = []
        if not namespaces:
            self.masters = f"127.0.0.1:{free_port()},127.0.0.1:{free_port()}"
            return
        self.masters = ",".join(f"h{host}:29500" for host in self.hosts)
        self.hold(0, "for side in 0 1; do ip link add side$side up type bridge; done")
        for host in self.hosts:
            others = "".join(f"10.78.0.{other} h{other}\n" for other in self.hosts if other != host)
            (self.folder / f"h{host}.hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 h{host}\n{others}")
            self.hold(host, f"hostname h{host}; mount --bind h{host}.hosts /etc/hosts; ip link set lo up")
            self.shell(0, f"ip link add to{host} up master side0 type veth peer eth0 netns {self.holders[host].pid}")
            self.shell(host, f"ip addr add 10.78.0.{host}/24 dev eth0; ip link set eth0 up")
            if rate:
                self.shell(host, f"tc qdisc add dev eth0 root tbf rate {rate} burst 256kb latency 20ms")

    def hold(self, host: int, set_up: str) -> None:
        script = f"{set_up}; echo $$ >h{host}.pid; echo up; exec sleep infinity"
        command = [*DIES_WITH_US, "unshare", "--net", "--uts", "--mount", "sh", "-ec", script]
        holder = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE)
        self.holders.append(holder)
        assert holder.stdout is not None
        with holder.stdout:
            if holder.stdout.readline() != b"up\n":
                raise RuntimeError(f"cannot set up the namespace of host {host}")

    def on(self, host: int, command: list[str]) -> list[str]:
        enter = ["nsenter", "-t", str(self.holders[host].pid), "-n", "-u", "-m", "-w"] if self.namespaces else []
        return [*enter, *DIES_WITH_US, *command]

    def shell(self, host: int, script: str) -> None:
        subprocess.run(self.on(host, ["sh", "-ec", script]), check=True)

    def program(self, line: str) -> list[str]:
        name, *arguments = line.split()
        return [str(self.build / "bin" / name), *arguments]

    def run(self, command: list[str], host: int = 1) -> str:
        done = subprocess.run(
            self.on(host, command), cwd=self.folder, env=self.variables, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def launch(self, host: int, flags: str, program: list[str], **variables: str) -> Launcher:
        command = self.on(host, [*self.program(f"paddle-launch --log_dir= {flags}"), *program])
        log = self.folder / f"launcher{len(self.launchers)}.log"
        self.launchers.append(Launcher(host, command, self.folder, log, self.variables | variables))
        return self.launchers[-1]

    def cut(self, *hosts: int) -> None:
        """From now on these reach only each other. Packets vanish, and nobody is told."""
        self.shell(0, "; ".join(f"ip link set to{host} master side1" for host in hosts))

    def mend(self, *hosts: int) -> None:
        self.shell(0, "; ".join(f"ip link set to{host} master side0" for host in hosts))
        for host in self.hosts:  # The kernel would take seconds to ask again for an address that has not answered.
            self.shell(host, "ip neigh flush dev eth0 nud failed nud incomplete")

    def processes(self) -> list[int]:
        """All that run in the folder, but those that hold the namespaces."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (entry / "cwd").readlink() == self.folder:
                    found.append(int(entry.name))
        return sorted(set(found) - {holder.pid for holder in self.holders})

    def logs(self, launchers: int = 8) -> str:
        lines = []
        for one in self.launchers[-launchers:]:
            lines.append(f"-- host {one.host}, pid {one.process.pid}, status {one.status()}")
            lines += one.output().splitlines()[-30:]
        return "\n".join(lines)

    def wait(self, condition: Callable[[], object], what: str, limit: float = 60) -> None:
        deadline = time.monotonic() + limit
        while not condition():
            if time.monotonic() > deadline:
                raise AssertionError(f"waited in vain for {what}:\n{self.logs()}")
            time.sleep(0.01)

    def close(self) -> None:
        for launcher in self.launchers:
            launcher.thaw()
        for process in [*(launcher.process for launcher in self.launchers), *self.holders]:
            process.kill()
            process.wait()
        self.wait(lambda: not self.processes(), "all ranks to end")
        self.scratch.cleanup()


def write_workloads(folder: Path) -> dict[str, str]:
    """Small reproducible jobs that between them have every kind of state. Each lacks only its length."""
    numbers = random.Random(1)
    words = [f"w{int(numbers.paretovariate(0.3)) % 1500}x{numbers.randrange(2)}" for _ in range(40000)]
    (folder / "text").write_text(" ".join("".join(chr(97 + ord(c) % 26) for c in word) for word in words))
    rows = [(numbers.randrange(3000), int(numbers.paretovariate(0.5)) % 5000) for _ in range(6000)]
    clicks = "".join(f"{int(numbers.random() < item % 4 / 4)},u{user},i{item}\n" for user, item in rows)
    (folder / "clicks.csv").write_text("click,user,item\n" + clicks)
    gpt = (
        "train-gpt --data text --depth 1 --width 64 --heads 2 --context 8 --batch 8 --held-out-windows 8 --dropout 0.1"
    )
    lines = {
        "gpt": gpt,
        "sharded": gpt + " --shard-parameters",
        "keyed": "train-ctr --data clicks.csv --label click --hidden 8 --batch 64 --min-count 2 --no-holdout",
        "sparse": "train-word2vec --data text --subsampling 0 --min-count 1 --width 32 --batch 64 --optimizer adagrad",
    }
    return {name: line + " --reproducible --schedule constant" for name, line in lines.items()}
