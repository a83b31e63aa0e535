"""Times the loading of published tokenisers and their encoding of English, beside the `tokenizers` library."""

import importlib
import time
from collections.abc import Callable
from functools import partial
from pydoc_data.topics import topics

from gradine.tokenizer import Tokenizer

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "google-bert/bert-base-uncased"]
TEXT = "\n".join(topics.values()) * 3


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    peer, hub = importlib.import_module("tokenizers"), importlib.import_module("huggingface_hub")
    print("| Model | Loading | In `tokenizers` | Encoding | In `tokenizers` |\n|---|---|---|---|---|")
    for model in MODELS:
        loaders = [
            partial(Tokenizer, model),
            partial(peer.Tokenizer.from_file, hub.hf_hub_download(model, "tokenizer.json")),
        ]
        cells = [f"{best_seconds(load) * 1e3:.0f} ms" for load in loaders]
        cells += [f"{len(TEXT) / 1e6 / best_seconds(partial(load().encode, TEXT)):.1f} MB/s" for load in loaders]
        print(f"| `{model}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
