"""BERT from Python, on tiny random models. tests/peers compares its values with transformers'."""

import copy
import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from gradine import Context, Tensor, TinyJit, dtypes, nn
from gradine.models.bert import Bert, BertConfig

CONFIG = BertConfig(20, 16, 1, 2, 32, 6, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
IDS = [[2, 7, 9, 3, 11, 3], [2, 5, 3, 8, 0, 0]]


@pytest.fixture
def model():
    Tensor.manual_seed(0)
    return Bert(CONFIG)


def publish(folder, weights, **settings):
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **asdict(CONFIG), **settings}))
    nn.state.safe_save(weights, str(folder / "model.safetensors"))
    return folder


def test_layers_past_the_tenth_keep_their_names():
    model = Bert(replace(CONFIG, num_hidden_layers=12))
    state = nn.state.get_state_dict(model)
    assert len(state) == 5 + 12 * 16 + 9
    assert state["bert.encoder.layer.10.output.dense.weight"] is model.bert.encoder.layer[10].output.dense.weight


def test_padding_changes_nothing(model):
    padded = model(Tensor(IDS), Tensor(IDS) != 0).numpy()
    np.testing.assert_allclose(padded[1:, :4], model(Tensor([IDS[1][:4]])).numpy(), atol=1e-5)


def test_logits_at_positions_are_those_of_all_positions(model):
    hidden = model(Tensor(IDS)).realize()
    picked = model.token_logits(hidden, Tensor([[4, 1], [0, 0]])).numpy()
    np.testing.assert_allclose(picked, model.token_logits(hidden).numpy()[[[0], [1]], [[4, 1], [0, 0]]], atol=1e-5)


def test_half_precision_keeps_float32_weights_and_logits(model):
    exact = model.token_logits(model(Tensor(IDS))).numpy()
    model.dtype = dtypes.float16
    hidden = model(Tensor(IDS))
    assert hidden.dtype == dtypes.float16
    assert {weight.dtype for weight in nn.state.get_parameters(model)} == {model.token_logits(hidden).dtype}
    np.testing.assert_allclose(model.token_logits(hidden).numpy(), exact, atol=0.02)


def test_a_loaded_model_is_fine_tuned_with_a_new_head_and_its_copy_is_not(model, tmp_path):
    model = Bert(publish(tmp_path, nn.state.get_state_dict(model)))
    untouched, head = copy.deepcopy(model), nn.Linear(16, 2)
    optimizer = nn.optim.Adam(nn.state.get_parameters([model, head]), lr=0.02)

    @TinyJit
    def step(ids, labels):
        optimizer.zero_grad()
        loss = head(model.pool(model(ids))).cross_entropy(labels).backward()
        optimizer.step()
        return loss

    with Context(TRAINING=1):
        losses = [step(Tensor(IDS), Tensor([0, 1])).item() for _ in range(30)]
    assert losses[-1] < losses[0] / 10
    words = [each.bert.embeddings.word_embeddings.weight.numpy() for each in (model, untouched, Bert(tmp_path))]
    assert not np.array_equal(words[0], words[1]) and np.array_equal(words[1], words[2])


def test_a_bare_encoder_with_old_names_loads_and_has_no_heads(model, tmp_path):
    def old(name):
        return name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")

    weights = {old(name): tensor for name, tensor in nn.state.get_state_dict(model.bert).items()}
    encoder = Bert(publish(tmp_path, weights))
    hidden = encoder(Tensor(IDS))
    np.testing.assert_allclose(encoder.pool(hidden).numpy(), model.pool(model(Tensor(IDS))).numpy(), atol=1e-6)
    with pytest.raises(ValueError, match="without the head that has 'cls.predictions"):
        encoder.token_logits(hidden)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": "roberta"}, "model_type is 'roberta'"),
        ({"position_embedding_type": "relative_key"}, "'relative_key' is not supported"),
        ({"is_decoder": True}, "is_decoder is not supported"),
        ({"tie_word_embeddings": False}, "tie_word_embeddings must be true"),
        ({"hidden_act": "swish"}, "hidden_act is 'swish'"),
        ({"num_attention_heads": 3}, "cannot be split among 3"),
        ({"num_attention_heads": 0}, "num_attention_heads must lie between"),
        ({"hidden_size": "16"}, "hidden_size must be"),
        ({"num_hidden_layers": 2}, "lack 'encoder.layer.1"),
        ({"vocab_size": 21}, r"has the shape \(20, 16\)"),
    ],
)
def test_a_model_that_is_unsupported_or_inconsistent_is_refused(model, tmp_path, settings, cause):
    with pytest.raises(ValueError, match=f"{tmp_path}.*{cause}"):
        Bert(publish(tmp_path, nn.state.get_state_dict(model), **settings))


def test_bad_arguments_are_named(model):
    ids = Tensor(IDS)
    with pytest.raises(ValueError, match="got 7 tokens, and the model has 6 positions"):
        model(Tensor([[1] * 7]))
    with pytest.raises(ValueError, match="input_ids need two axes"):
        model(ids[0])
    with pytest.raises(TypeError, match="input_ids must be integers"):
        model(ids.float())
    with pytest.raises(ValueError, match=r"attention_mask has the shape \(1, 6\)"):
        model(ids, ids[:1])
    with pytest.raises(ValueError, match="a head takes the hidden states"):
        model.pool(ids)
    with pytest.raises(ValueError, match="a row for each sequence"):
        model.token_logits(model(ids), Tensor([[0]]))
    with pytest.raises(IndexError):
        model(ids + 20).numpy()
