#!/usr/bin/env python3
"""Time a step when there are more threads than cores: from the thread setting, a twin process, or a busy loop.

A figure is the mean time of a step, since a median would hide the stalls. In brackets is its ratio to the engine's own
time alone with one thread a core. With a fair share of N cores that is 1 for more threads, 2 beside a twin, and
(N + 1) / N to N / (N - 1) beside a busy loop.
"""

import argparse
import contextlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection

from engines import ENGINES, Engine, Lazy
from layers import Layers
from workloads import WORKLOADS

WARM_CALLS = 3  # a JIT has captured and replayed by then
SETTLE_SECONDS = 0.05
SPAWN = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class Condition:
    name: str
    threads: int
    processes: int = 1
    busy_loop: bool = False


@contextlib.contextmanager
def use_threads(engine: Engine, threads: int) -> Iterator[None]:
    if isinstance(engine, Lazy):
        with engine.lib.Context(THREADS=threads):
            yield
    else:
        engine.torch.set_num_threads(threads)
        yield


def serve(pipe: Connection, engine_name: str, name: str, seconds: float) -> None:
    engine = ENGINES[engine_name]()
    work = WORKLOADS[name](Layers(engine))
    batch = [engine.tensor(array) for array in work.inputs()]
    step = engine.training(work.forward) if work.trains else engine.inference(work.forward, batch)
    while True:
        with use_threads(engine, pipe.recv()):
            for _ in range(WARM_CALLS):
                step(*batch)
            pipe.send("ready")
            pipe.recv()
            start, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < seconds:
                step(*batch)
                calls += 1
            pipe.send(elapsed / calls)


def spin(pipe: Connection) -> None:
    while True:
        pipe.recv()
        while not pipe.poll():
            sum(range(100_000))
        pipe.recv()


@contextlib.contextmanager
def running(target: Callable[..., None], *arguments: object) -> Iterator[Connection]:
    pipe, far_end = SPAWN.Pipe()
    process = SPAWN.Process(target=target, args=(far_end, *arguments))
    process.start()
    far_end.close()
    try:
        yield pipe
    finally:
        process.kill()


def turn(condition: Condition, twins: list[Connection], neighbour: Connection) -> float:
    pipes = twins[: condition.processes]
    for pipe in pipes:
        pipe.send(condition.threads)
        pipe.recv()
    if condition.busy_loop:
        neighbour.send("start")
    time.sleep(SETTLE_SECONDS)
    for pipe in pipes:
        pipe.send("start")
    seconds = statistics.harmonic_mean([float(pipe.recv()) for pipe in pipes])
    if condition.busy_loop:
        neighbour.send("stop")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["resnet50", "bert_base", "train_mlp"])
    parser.add_argument("--engines", type=lambda text: text.split(","), default="gradine,torch")
    parser.add_argument("--seconds", type=float, default=1, help="the length of a turn")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()

    cores = len(os.sched_getaffinity(0))
    conditions = [
        *(Condition(f"{factor * cores} threads", factor * cores) for factor in (1, 2, 8)),
        Condition("two processes", cores, processes=2),
        Condition("beside a busy loop", cores, busy_loop=True),
    ]
    print("| workload | engine |", " | ".join(condition.name for condition in conditions), "|")
    print("|---" * (len(conditions) + 2) + "|")
    with running(spin) as neighbour:
        for name in options.names:
            for engine in options.engines:
                job = (engine, name, options.seconds)
                with running(serve, *job) as first, running(serve, *job) as second:
                    for pipe in (first, second):  # so that neither is still starting while the other is timed
                        turn(conditions[0], [pipe], neighbour)
                    turns = [[turn(c, [first, second], neighbour) for c in conditions] for _ in range(options.turns)]
                times = [statistics.median(column) for column in zip(*turns)]
                cells = (f"{each * 1e3:.3f} ms ({each / times[0]:.2f})" for each in times)
                print("|", " | ".join([name, engine, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
