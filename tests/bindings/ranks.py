"""The ranks of package_test.py: ranks.py SCENARIO [ARGUMENT]."""

import array
import contextlib
import gc
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import paddle_dp
from numpy.testing import assert_array_equal

join = paddle_dp.Communicator.from_environment
TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float16", "float32", "float64"]
TYPES += ["complex64"]


def raises(kind, call, *arguments):
    try:
        call(*arguments)
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind.__name__}")


def laid_out(values, layout):
    """An equal array, in other memory."""
    if layout == "reversed":
        return values[::-1].copy()[::-1]
    if layout == "gaps":
        return np.repeat(values, 2, axis=-1)[..., ::2]
    return values.copy(order="F" if layout == "columns" else "C")


def check_dense(world, dtype, layout, shape):
    def of(rank):
        return laid_out(np.random.default_rng(rank).integers(0, 3, shape).astype(dtype), layout)

    def blank(rows):
        return laid_out(np.zeros((rows, *shape[1:]), dtype), layout)

    rank, last = world.rank, world.size - 1
    total = np.sum([of(peer) for peer in range(world.size)], axis=0).astype(dtype)
    lengths = [1] * last + [shape[0] - last]
    own = slice(rank, rank + lengths[rank])

    world.all_reduce(values := of(rank))
    assert_array_equal(values, total)
    world.reduce(values := of(rank), last, async_op=True).wait()
    assert_array_equal(values, total if rank == last else of(rank))
    world.broadcast(values := of(rank), last)
    assert_array_equal(values, of(last))
    world.reduce_scatter(of(rank), part := blank(lengths[rank]), "sum", lengths)
    assert_array_equal(part, total[own])
    part.flags.writeable = False
    world.all_gather(part, whole := blank(shape[0]), lengths)
    assert_array_equal(whole, total)
    world.scatter(of(0) if rank == 0 else None, part := blank(lengths[rank]), 0, lengths)
    world.gather(part, whole if rank == last else None, last, lengths)
    assert_array_equal(whole, of(0) if rank == last else total)
    world.all_to_all(of(rank), got := blank(world.size * lengths[rank]), lengths, [lengths[rank]] * world.size)
    assert_array_equal(got, np.concatenate([of(peer)[own] for peer in range(world.size)]))
    world.send(of(rank), (rank + 1) % world.size, 5, async_op=True)
    assert world.receive(whole, tag=5).source == (rank - 1) % world.size
    assert_array_equal(whole, of((rank - 1) % world.size))


def collectives():
    world = join()
    for dtype in TYPES:
        for layout in ("rows", "columns", "gaps", "reversed"):
            check_dense(world, dtype, layout, (5, 3))
    check_dense(world, "float32", "gaps", (4, 50_000))
    check_dense(world, "int32", "rows", (4, *[2] * 10))

    rows, values = world.sparse_all_reduce(np.array([9, world.rank, 9]), np.ones((3, 2), np.float32), 10)
    assert_array_equal(rows, [*range(world.size), 9])
    assert_array_equal(values[:, 1], [1] * world.size + [2 * world.size])
    assert_array_equal(world.sparse_broadcast(np.array([world.rank]), np.ones((1, 2)), 10)[0], [0])

    shared = world.allocate((2, 9000), np.float64)
    shared += 1
    done = threading.Event()
    world.all_reduce(shared, async_op=True).then(lambda work: done.set())
    assert done.wait(60) and (shared == world.size).all()
    world.all_reduce(plain := array.array("q", [1 << world.rank]), "bitwise_or")
    assert plain[0] == 2**world.size - 1
    with world.split(world.rank % 2) as half:
        assert half.size == len(range(world.rank % 2, world.size, 2))

    assert "closed" in raises(ValueError, half.barrier)
    assert "read-only" in raises(ValueError, world.all_reduce, np.frombuffer(bytes(8)))
    assert "byte order" in raises(ValueError, world.all_reduce, np.zeros(1, ">f4"))
    assert "must be one of sum" in raises(ValueError, world.all_reduce, shared, "avg")
    raises(TypeError, world.all_reduce, [1.0])
    assert "not int64" in raises(ValueError, world.sparse_all_reduce, np.zeros(1, "int32"), np.ones((1, 2)), 3)
    world.barrier()
    print("all is well")


def other_threads_run():
    world, other = join(), join()
    if world.rank == 0:  # Rank 1 comes to the barrier only after this thread's.
        threading.Timer(0.2, other.barrier).start()
    else:
        other.barrier()
    world.barrier()


def fork():
    world = join()
    late = world.receive(np.zeros(1), async_op=True)
    world.send(np.ones(1), world.rank, 9, async_op=True)
    if (child := os.fork()) == 0:
        print(raises(ValueError, world.barrier))
        raises(ValueError, late.wait)
        world.close()
        del world, late
        gc.collect()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    time.sleep(0.2 * world.rank)  # So that rank 0 looks whether its peer has left.
    world.send(np.ones(1), 1 - world.rank)
    late.wait()
    world.receive(np.zeros(1), world.rank, 9)
    time.sleep(0.2 * world.rank)
    world.barrier()


def own_store():
    def put(key, value):
        Path(draft := f"draft{os.getpid()}").write_text(value)
        os.rename(draft, key.replace("/", "-"))

    def get(key, seconds):
        while not (path := Path(key.replace("/", "-"))).exists():
            time.sleep(0.01)
        return path.read_text()

    world = paddle_dp.Communicator.from_store(put, get, int(os.environ["RANK"]), 3)
    world.all_reduce(values := np.ones(1))
    assert values[0] == 3
    assert "division" in raises(ZeroDivisionError, paddle_dp.Communicator.from_store, lambda *_: 1 / 0, get, 0, 1)


def mismatch():
    world = join()
    world.all_reduce(np.zeros(4, ["float32", "int32"][world.rank]))


def die():
    first, second = join(), join()
    if first.rank == 1:
        os._exit(0)
    for call in (first.barrier, lambda: second.receive(np.zeros(1), 1)):
        try:
            call()
        except paddle_dp.CommunicationError as error:
            print(f"peer {error.peer}: {error}")


def raise_during_a_call():
    world = join()
    if world.rank == 1:
        time.sleep(600)
    world.barrier(async_op=True)
    print(1 / 0)


def leave_a_send(how):
    world = join()
    if world.rank == 1:
        return print(raises(paddle_dp.CommunicationError, world.barrier))
    world.send(np.ones(1), 1, async_op=True)
    try:
        sys.exit()
    finally:
        if how == "close":
            world.close()


def drop_a_group_in_its_callback():
    def start():
        group = world.split(0)
        time.sleep(0.3 * world.rank)
        group.barrier(async_op=True).then(lambda _: group.rank)
        group.all_reduce(np.ones(10_000_000), async_op=world.rank == 0)

    world = join()
    start()
    world.barrier()


def daemon_thread():
    def loop():
        with contextlib.suppress(ValueError, paddle_dp.CommunicationError):
            while True:
                world.all_reduce(np.zeros(1000))

    world = join()
    threading.Thread(target=loop, daemon=True).start()
    time.sleep(0.3)


def call_in_a_signal_handler():
    world = join()
    signal.signal(signal.SIGALRM, lambda *_: world.barrier())
    time.sleep(1) if world.rank == 1 else signal.setitimer(signal.ITIMER_REAL, 0.2)
    world.all_reduce(np.zeros(1))
    world.barrier() if world.rank == 1 else time.sleep(0.3)


def die_after_another_has_left():
    world = join()
    world.barrier()
    if world.rank == 2:
        time.sleep(0.3)
        os._exit(0)
    if world.rank == 0:
        print(raises(paddle_dp.CommunicationError, world.receive, np.zeros(1)))


def wait_for_ever(how):
    world = join()
    if world.rank == 1:
        time.sleep(600)
    if how == "blocking":
        world.all_reduce(np.zeros(1))
    world.barrier(async_op=True).wait() if how == "started" else world.receive(np.zeros(1), 1)


def never_join():
    time.sleep(600) if os.environ["RANK"] == "1" else join()


globals()[sys.argv[1]](*sys.argv[2:])
