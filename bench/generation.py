#!/usr/bin/env python3
"""Time prompt processing and decoding against llama.cpp on the same GGUF files, and check the peak memory.

The two take turns with the same number of threads, and a speed is the median of the turns. A prompt starts from an
empty context, and so does decoding. llama.cpp is timed by the llama-bench on the PATH. Gradine's time includes
reading the logits back into Python, and its memory includes Python, NumPy, and the compiler on an empty cache.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

SPARE_MEGABYTES = 200


def peak_megabytes() -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def serve(pipe: Connection, path: Path, options: argparse.Namespace, cache: str) -> None:
    os.environ.update(XDG_CACHE_HOME=cache, GRADINE_THREADS=str(options.threads))
    model = import_module("gradine.models").LanguageModel(path)

    def speeds(first_id: int, prompt_length: int, tokens: int) -> tuple[float, float]:
        ids = [first_id + position for position in range(prompt_length)]
        start = time.perf_counter()
        model.logits(ids).numpy()
        middle = time.perf_counter()
        ids = [first_id + 1]
        for _ in range(tokens):
            ids.append(int(model.logits(ids).numpy().argmax()))
        return prompt_length / (middle - start), tokens / (time.perf_counter() - middle)

    speeds(0, options.prompt, 4)  # llama-bench warms up too
    turn = 0
    while pipe.recv():
        turn += 1
        pipe.send(speeds(10 * turn, options.prompt, options.tokens))
    pipe.send(peak_megabytes())


def llama_speeds(path: Path, options: argparse.Namespace) -> tuple[float, float]:
    sizes = ["-p", str(options.prompt), "-n", str(options.tokens), "-t", str(options.threads)]
    command = ["llama-bench", "-m", str(path), *sizes, "-r", "1", "-o", "json"]
    prompt, decoding = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return prompt["avg_ts"], decoding["avg_ts"]


def cache_megabytes(path: Path, length: int) -> float:
    """Of float32 keys and values for `length` tokens."""
    metadata = import_module("gradine.nn.state").gguf_load(path)[0]
    sizes = {key.partition(".")[2]: value for key, value in metadata.items()}
    heads = sizes["attention.head_count"]
    width = sizes["embedding_length"] // heads * sizes.get("attention.head_count_kv", heads)
    return float(2 * 4 * sizes["block_count"] * width * length / 1e6)


def race(path: Path, options: argparse.Namespace) -> bool:
    """Prints one row, and says whether it meets the targets."""
    pipe, far_end = multiprocessing.Pipe()
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as cache:
        multiprocessing.get_context("spawn").Process(target=serve, args=(far_end, path, options, cache)).start()
        far_end.close()
        for _ in range(options.turns):
            pipe.send(True)
            ours.append(pipe.recv())
            theirs.append(llama_speeds(path, options))
        pipe.send(False)
        peak = pipe.recv()
    allowed = path.stat().st_size / 1e6 + cache_megabytes(path, max(options.prompt, options.tokens)) + SPARE_MEGABYTES
    pairs = [(statistics.median(a), statistics.median(b)) for a, b in zip(zip(*ours), zip(*theirs))]
    cells = [f"{a:.0f} / {b:.0f} = {a / b:.2f}x" for a, b in pairs]
    print("|", " | ".join([path.stem, *cells, f"{peak:.0f} / {allowed:.0f}"]), "|", flush=True)
    return peak <= allowed and all(a >= options.worst * b for a, b in pairs)


def prepared(model: str, kind: str, options: argparse.Namespace) -> Path:
    path: Path = options.folder / f"{model.rpartition('/')[2]}-{kind}.gguf"
    if not path.exists():
        options.folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        command: list[str | Path]
        if kind == "F16":
            command = [sys.executable, Path(__file__).with_name("to_gguf.py"), model, partial]
        else:
            command = ["llama-quantize", prepared(model, "F16", options), partial, kind]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr)
        partial.rename(path)
    return path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
    parser.add_argument("--types", type=lambda text: text.split(","), default="F16,Q8_0,Q4_0")
    parser.add_argument("--folder", type=Path, default="build-bench", help="where the GGUF files are kept")
    parser.add_argument("--prompt", type=int, default=512, help="its length in tokens")
    parser.add_argument("--tokens", type=int, default=128, help="how many to decode")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--worst", type=float, default=0.9, help="fail if any ratio is lower")
    options = parser.parse_args()

    paths = [prepared(model, kind, options) for model in options.models for kind in options.types]
    print("| file | prompt, tokens/s: Gradine / llama.cpp | decoding, the same | peak / allowed memory, MB |")
    print("|---|---|---|---|")
    verdicts = [race(path, options) for path in paths]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
