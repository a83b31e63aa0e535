"""Guesses the hidden words of a sentence with BERT.

python examples/fill_mask.py "The capital of France is [MASK]."
"""

import argparse

from gradine import Tensor
from gradine.models import Bert
from gradine.tokenizer import Tokenizer

parser = argparse.ArgumentParser(description="Guesses each [MASK] in a text.")
parser.add_argument("text", nargs="?", default="The capital of France is [MASK].")
parser.add_argument("--model", default="google-bert/bert-base-uncased", help="a model's name or folder")
arguments = parser.parse_args()

tokenizer = Tokenizer(arguments.model)
ids = tokenizer.encode(arguments.text)
positions = [position for position, token in enumerate(ids) if token == tokenizer.id("[MASK]")]
if not positions:
    parser.error("the text has no [MASK]")

model = Bert(arguments.model)
logits = model.token_logits(model(Tensor([ids])), Tensor([positions]))
chances, guesses = logits[0].softmax().topk(3)
for row in zip(guesses.tolist(), chances.tolist()):
    print(", ".join(f"{tokenizer.decode([guess])} {chance:.0%}" for guess, chance in zip(*row)))
