#!/usr/bin/env python3
"""Rewrites tests/kernel/corpus.txt with a varied sample of the kernels that the benchmark's workloads compile."""

import itertools
import math
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BENCH = ROOT / "bench"
CORPUS = ROOT / "tests" / "kernel" / "corpus.txt"
MOST_KERNELS = 100
MOST_BYTES = 380_000
LARGEST_KERNEL = 30_000

# As DEBUG=5 prints one.
KERNEL = re.compile(r"^kernel (\S+)\n(stages .*?\n)\n", re.MULTILINE | re.DOTALL)

# A JIT has captured by the third call, and knows by then which tensors are steady.
RUN_WORKLOAD = """
import runpy, sys
from engines import ENGINES
from layers import Layers
engine = ENGINES["gradine"]()
work = runpy.run_path(sys.argv[1])["WORKLOADS"][sys.argv[2]](Layers(engine))
inputs = [engine.tensor(array) for array in work.inputs()]
step = engine.training(work.forward) if work.trains else engine.inference(work.forward, inputs)
for _ in range(3):
    step(*inputs)
"""


def kernels_of(file: str, workload: str) -> list[tuple[str, str]]:
    """The name and text of each, those that do the most work first."""
    settings = {"GRADINE_DEBUG": "5", "GRADINE_THREADS": "2", "GRADINE_BEAM": "0", "GRADINE_DEV": "CPU"}
    program = f"import sys; sys.path.insert(0, {str(BENCH)!r})\n{RUN_WORKLOAD}"
    command = [sys.executable, "-c", program, str(BENCH / file), workload]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if run.returncode != 0:
        raise SystemExit(f"{workload} failed:\n{run.stderr[-2000:]}")
    found = [(f"{workload}.{name}", text) for name, text in KERNEL.findall(run.stderr)]
    return sorted(found, key=lambda kernel: (-points(kernel[1]), kernel))


def points(text: str) -> int:
    stages = re.findall(r"^axes(.*)$", text, re.MULTILINE)
    return sum(math.prod(int(axis[1:]) for axis in axes.split()) for axes in stages)


def kind(text: str) -> str:
    """Equal for kernels that differ only in sizes, or in how often they use an op."""
    ops = sorted(set(re.findall(r"^%\d+ = (\w+ \w+)", text, re.MULTILINE)))
    structure = re.findall(r"^(?:axes|reductions).*$", text, re.MULTILINE)
    return " ".join(ops) + re.sub(r"\d+", "", " ".join(structure))


def sample(workloads: list[list[tuple[str, str]]]) -> list[str]:
    """The workloads take turns. After its first kernel, each gives only kinds that are not there yet."""
    entries: dict[str, str] = {}
    kinds: set[str] = set()
    size = 0
    queues = [iter(kernels) for kernels in workloads]
    for turn, queue in itertools.product(range(MOST_KERNELS), queues):
        for name, text in queue:
            entry = f"kernel {name}\n{text}"
            fits = len(entry) <= min(LARGEST_KERNEL, MOST_BYTES - size) and len(entries) < MOST_KERNELS
            if fits and text not in entries and (turn == 0 or kind(text) not in kinds):
                entries[text] = entry
                kinds.add(kind(text))
                size += len(entry) + 1
                break
    return sorted(entries.values())


def main() -> None:
    sys.path.insert(0, str(BENCH))
    workloads = []
    for file in ("workloads.py", "more_workloads.py"):
        for workload in runpy.run_path(str(BENCH / file))["WORKLOADS"]:
            workloads.append(kernels_of(file, workload))
            print(f"{workload}: {len(workloads[-1])} kernels", flush=True)
    entries = sample(workloads)
    CORPUS.write_text("\n".join(["# Written by tools/write_corpus.py.\n", *entries]))
    print(f"{len(entries)} kernels, {CORPUS.stat().st_size} bytes, in {CORPUS.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
