"""google-bert/bert-base-uncased, whose file has the old names gamma and beta, against transformers."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

from gradine import Tensor
from gradine.models.bert import Bert

NAME = "google-bert/bert-base-uncased"


def test_the_logits_are_those_of_transformers():
    firsts = ["The capital of France is [MASK].", "A man went to the store."]
    seconds = ["It lies on the Seine, and has a famous [MASK].", "Penguins cannot fly."]
    batch = transformers.AutoTokenizer.from_pretrained(NAME)(firsts, seconds, padding=True, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.BertForPreTraining.from_pretrained(NAME)(**batch)
    model = Bert(NAME)
    hidden = model(**{name: Tensor(values.numpy()) for name, values in batch.items()}).realize()
    np.testing.assert_allclose(model.token_logits(hidden).numpy(), expected.prediction_logits, rtol=0, atol=1e-3)
    np.testing.assert_allclose(
        model.next_sentence_logits(hidden).numpy(), expected.seq_relationship_logits, rtol=0, atol=1e-3
    )


def test_the_example_fills_the_mask():
    example = Path(__file__).parents[2] / "examples" / "fill_mask.py"
    assert subprocess.check_output([sys.executable, example], text=True).startswith("paris 4")


def test_training_starts_from_the_published_weights_and_vocabulary():
    licence = Path("/usr/share/common-licenses/Apache-2.0")
    command = ["gradine", "train", "bert", "--init", NAME, "--data", licence, "--steps", "1", "--batch", "4"]
    output = subprocess.check_output(command, text=True)
    entropy, before, after = map(float, re.findall(r"(?:entropy|masked-LM) (\S+)", output))
    assert before < entropy and after < entropy
