"""Under torchrun: a rank is killed in each of the first attempts, and rank 0 prints the time until DDP's next step."""

import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


def main() -> None:
    death = Path(sys.argv[1], "death")
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    store, rank, size = next(dist.rendezvous("env://"))
    # torchrun's store keeps the keys of earlier attempts.
    dist.init_process_group("gloo", store=dist.PrefixStore(f"attempt{attempt}", store), rank=rank, world_size=size)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
    model(torch.ones(8, 64)).sum().backward()
    if rank == 0 and attempt > 0:
        print(f"{time.monotonic() - float(death.read_text()):.2f} s", flush=True)
    dist.barrier()
    if rank == 1 and attempt < int(os.environ["TORCHELASTIC_MAX_RESTARTS"]):
        death.write_text(repr(time.monotonic()))
        os.kill(os.getpid(), signal.SIGKILL)
    dist.barrier()


if __name__ == "__main__":
    main()
