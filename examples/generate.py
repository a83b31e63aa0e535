"""Asks a small language model a question, and prints the answer as it comes.

python generate.py [QUESTION]
"""

import sys

from gradine.models import LanguageModel

question = " ".join(sys.argv[1:]) or "What is the capital of France?"
model = LanguageModel("HuggingFaceTB/SmolLM2-135M-Instruct")
model.generate(
    [{"role": "user", "content": question}], temperature=0, listener=lambda text: print(text, end="", flush=True)
)
print()
