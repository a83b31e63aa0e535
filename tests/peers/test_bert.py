"""BERT and `gradine train bert`, which must be on PATH, against transformers on seeded random weights."""

import re
import subprocess

import numpy as np
import pytest
import torch
import transformers

from gradine import Tensor
from gradine.models.bert import Bert

VOCABULARY, LENGTH, PREDICTIONS = 50, 12, 3
STEPS, WARMUP, SEQUENCES, RATE, DECAY, CLIP = 20, 4, 8, 0.02, 0.1, 1.0


def random_model(kind, **settings):
    config = transformers.BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=48,
        max_position_embeddings=16,
        **settings,
    )
    model = kind(config).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)  # biases and norms begin as 0 and 1
    return model


def random_examples(count):
    """Rows of every length, with one to three predictions of a token that depends on what stands there."""
    random = np.random.default_rng(0)
    places, lengths = np.arange(LENGTH), random.integers(6, LENGTH + 1, (count, 1))
    ids = random.integers(1, VOCABULARY, (count, LENGTH)) * (places < lengths)
    positions = np.stack([random.permutation(length)[:PREDICTIONS] for length in lengths[:, 0]])
    return {
        "input_ids": ids,
        "input_mask": places < lengths,
        "segment_ids": (places >= lengths // 2) * (places < lengths) * 1,
        "masked_lm_positions": positions,
        "masked_lm_ids": np.take_along_axis(ids, positions, 1) % 7,
        "masked_lm_weights": (np.arange(PREDICTIONS) <= random.integers(0, PREDICTIONS, (count, 1))) * 1.0,
        "next_sentence_labels": random.integers(0, 2, count),
    }


def inputs(examples, convert):
    return [convert(examples[name].astype(np.int64)) for name in ("input_ids", "input_mask", "segment_ids")]


@pytest.mark.parametrize("activation", ["gelu", "gelu_new"])
def test_the_logits_are_those_of_transformers(tmp_path, activation):
    theirs = random_model(transformers.BertForPreTraining, hidden_act=activation)
    theirs.save_pretrained(tmp_path)
    examples, ours = random_examples(3), Bert(tmp_path)
    expected, hidden = theirs(*inputs(examples, torch.tensor)), ours(*inputs(examples, Tensor))
    np.testing.assert_allclose(ours.token_logits(hidden).numpy(), expected.prediction_logits.detach(), atol=2e-5)
    np.testing.assert_allclose(
        ours.next_sentence_logits(hidden).numpy(), expected.seq_relationship_logits.detach(), atol=2e-5
    )


@pytest.mark.parametrize("kind", ["BertModel", "BertForMaskedLM", "BertForSequenceClassification"])
def test_the_encoder_of_any_kind_of_bert_loads(tmp_path, kind):
    theirs = random_model(getattr(transformers, kind))
    theirs.save_pretrained(tmp_path)
    examples = random_examples(3)
    expected = theirs.base_model(*inputs(examples, torch.tensor)).last_hidden_state.detach()
    np.testing.assert_allclose(Bert(tmp_path)(*inputs(examples, Tensor)).numpy(), expected, atol=2e-5)


def pretraining_loss(model, examples):
    labels = np.full(examples["input_ids"].shape, -100)
    counted = np.where(examples["masked_lm_weights"], examples["masked_lm_ids"], -100)
    np.put_along_axis(labels, examples["masked_lm_positions"], counted, 1)
    next_labels = torch.tensor(examples["next_sentence_labels"])
    return model(*inputs(examples, torch.tensor), labels=torch.tensor(labels), next_sentence_label=next_labels).loss


@torch.no_grad()
def lamb(parameters, moments, step, rate):
    """Algorithm 2 of You et al., "Large batch optimization for deep learning". Vectors get plain Adam."""
    for weight, (first, second) in zip(parameters, moments):
        first.copy_(0.9 * first + 0.1 * weight.grad)
        second.copy_(0.999 * second + 0.001 * weight.grad**2)
        update = first / (1 - 0.9**step) / ((second / (1 - 0.999**step)).sqrt() + 1e-6)
        if weight.ndim == 2:
            update += DECAY * weight
            update *= weight.norm() / update.norm()
        weight -= rate * update


def train_in_pytorch(model, examples):
    parameters, losses = list(model.parameters()), []
    moments = [(torch.zeros_like(weight), torch.zeros_like(weight)) for weight in parameters]
    for done in range(STEPS):
        model.zero_grad()
        loss = pretraining_loss(model, {name: rows[done * SEQUENCES :][:SEQUENCES] for name, rows in examples.items()})
        loss.backward()
        assert torch.nn.utils.clip_grad_norm_(parameters, CLIP) > CLIP
        lamb(parameters, moments, done + 1, RATE * min((done + 1) / WARMUP, (STEPS - done) / (STEPS - WARMUP)))
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("bfloat16", 0.01)])
def test_twenty_steps_follow_pytorchs_loss_curve(tmp_path, dtype, tolerance):
    theirs = random_model(transformers.BertForPreTraining)
    theirs.save_pretrained(tmp_path / "initial")
    examples, held_out = random_examples(STEPS * SEQUENCES), random_examples(7)
    np.savez(tmp_path / "train.npz", **examples)
    np.savez(tmp_path / "held_out.npz", **held_out)
    command = (
        f"gradine train bert --init initial --data train.npz --eval-data held_out.npz --checkpoint run --eval-every 1 "
        f"--steps {STEPS} --warmup {WARMUP} --batch {SEQUENCES // 2} --accumulate 2 --lr {RATE} "
        f"--weight-decay {DECAY} --clip {CLIP} --dropout 0 --dtype {dtype}"
    )
    output = subprocess.run(command.split(), cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout

    expected = train_in_pytorch(theirs, examples)
    assert expected[-1] < expected[0] - 1
    np.testing.assert_allclose(np.float64(re.findall(r" loss (\S+)", output)), expected, rtol=0, atol=tolerance)

    final = pretraining_loss(theirs, held_out).item()
    reported = re.findall(r"masked-LM (\S+) .* next-sentence (\S+)", output)[-1]
    assert np.float64(reported).sum() == pytest.approx(final, abs=tolerance)
    exported, problems = transformers.BertForPreTraining.from_pretrained(tmp_path / "run", output_loading_info=True)
    assert not any(problems.values())
    assert pretraining_loss(exported, held_out).item() == pytest.approx(final, abs=tolerance)
