"""`gradine train bert` learns English: the prose of Python's own documentation, which every installation has."""

import re
import subprocess
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
import transformers

STEPS, LENGTH = 1000, 13


def paragraphs():
    """Each once, so that none is both trained on and held out, and without code, tables and headings."""
    found = (" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n"))
    return [part for part in dict.fromkeys(found) if re.fullmatch(r"[A-Z][^|=>]{60,}[.:]", part)]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_held_out_loss_falls_below_the_unigram_entropy(tmp_path, dtype):
    training = paragraphs()
    held_out = "\n".join(training[::10])
    del training[::10]
    (tmp_path / "train.txt").write_text("\n".join(training), encoding="utf-8")
    (tmp_path / "held_out.txt").write_text(held_out, encoding="utf-8")
    command = (
        "gradine train bert --data train.txt --eval-data held_out.txt --checkpoint run --vocab-size 512 "
        f"--layers 1 --batch 128 --lr 0.02 --length {LENGTH} --steps {STEPS} --eval-every {STEPS} --dtype {dtype}"
    )
    output = subprocess.check_output(command.split(), cwd=tmp_path, text=True)
    entropy, _, reported = map(float, re.findall(r"(?:entropy|masked-LM) (\S+)", output))
    assert reported < entropy - 0.5

    # A tenth of the predicted tokens are left in sight, and copying those would beat the entropy. So the model is
    # scored again, by transformers, on tokens that are all hidden, against the held-out text's own frequencies.
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "run")
    model = transformers.BertForPreTraining.from_pretrained(tmp_path / "run")
    tokens = np.array(tokenizer(held_out, add_special_tokens=False).input_ids)
    shares = np.unique(tokens, return_counts=True)[1] / len(tokens)
    windows = np.lib.stride_tricks.sliding_window_view(tokens, LENGTH - 3)[::3]
    ids = torch.tensor(np.insert(windows, [0, 8, LENGTH - 3], [2, 3, 3], axis=1))
    labels = ids[:, 5].clone()
    ids[:, 5] = tokenizer.mask_token_id
    with torch.no_grad():
        logits = model(ids, token_type_ids=(torch.arange(LENGTH) > 9).long().expand_as(ids)).prediction_logits
    hidden = torch.nn.functional.cross_entropy(logits[:, 5], labels).item()
    assert hidden < -(shares * np.log(shares)).sum() - 0.2
