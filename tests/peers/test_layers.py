"""Each layer, given PyTorch's weights, trains as PyTorch's does."""

import numpy as np
import pytest
import torch
from libraries import GRADINE, PYTORCH, assert_same
from rows import describe, integers, normal

from gradine import Tensor, nn


class ChannelNorm(torch.nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def layer(name, shape, *args, peer=None, **kwargs):
    """`peer` is PyTorch's layer, where that does not have the same name and arguments."""
    label = f"{name}{describe((*args, *kwargs.items()))}"
    return pytest.param(name, args, kwargs, shape, peer, id=label)


LINE, IMAGE, VOLUME = (3, 4, 9), (3, 4, 6, 7), (2, 4, 3, 4, 5)
LAYERS = [
    layer("Linear", LINE, 9, 5),
    layer("Linear", (9,), 9, 5, bias=False),
    layer("Conv1d", LINE, 4, 6, 3, stride=2, padding=1, groups=2),
    layer("Conv1d", LINE, 4, 6, 4, padding="same"),
    layer("Conv2d", IMAGE, 4, 5, 3, bias=False),
    layer("Conv2d", IMAGE, 4, 6, (2, 3), (2, 1), (1, 2), (1, 2), 2),
    layer("Conv2d", IMAGE, 4, 5, (2, 3), padding="same", dilation=(3, 2)),
    layer("Conv2d", VOLUME, 4, 2, (2, 2, 3), peer=lambda: torch.nn.Conv3d(4, 2, (2, 2, 3))),
    layer("ConvTranspose1d", LINE, 4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
    layer("ConvTranspose2d", IMAGE, 4, 3, (2, 3), stride=2, dilation=2, bias=False),
    layer("ConvTranspose2d", IMAGE, 4, 6, 3, padding=1, groups=2),
    layer("BatchNorm", (5, 4), 4, peer=lambda: torch.nn.BatchNorm1d(4)),
    layer("BatchNorm2d", IMAGE, 4, eps=0.01, momentum=0.3),
    layer("BatchNorm2d", IMAGE, 4, affine=False),
    layer("BatchNorm2d", IMAGE, 4, track_running_stats=False),
    layer("BatchNorm3d", VOLUME, 4),
    layer("GroupNorm", IMAGE, 2, 4),
    layer("GroupNorm", (5, 6), 2, 6, 0.1, False),
    layer("InstanceNorm", IMAGE, 4, peer=lambda: torch.nn.InstanceNorm2d(4, affine=True)),
    layer("InstanceNorm", LINE, 4, affine=False, peer=lambda: torch.nn.InstanceNorm1d(4)),
    layer("LayerNorm", LINE, 9),
    layer("LayerNorm", IMAGE, (6, 7), 0.1, False),
    layer("LayerNorm2d", IMAGE, 4, peer=lambda: ChannelNorm(4)),
    layer("RMSNorm", LINE, 9, 1e-6),
    layer("RMSNorm", LINE, 9, 0.1, False),
    layer("Embedding", (3, 5), 6, 4),
    layer("LSTMCell", (3, 5), 5, 4),
    layer("LSTMCell", (3, 5), 5, 4, False),
]


def outputs(model, x):
    result = model(x)
    return list(model(x * 0.5, result)) if isinstance(result, tuple) else [result]  # a cell takes its state back


@pytest.mark.parametrize(("name", "args", "kwargs", "shape", "peer"), LAYERS)
def test_the_layer_trains_and_evaluates_as_pytorchs(name, args, kwargs, shape, peer):
    ours = getattr(nn, name)(*args, **kwargs)
    theirs = peer() if peer else getattr(torch.nn, name)(*args, **kwargs)
    for weight in theirs.parameters():
        weight.data += torch.randn_like(weight) * 0.1
    state = nn.state.get_state_dict(ours)
    for key, value in theirs.state_dict().items():
        state[key].assign(Tensor(value.numpy()))
    weights = dict(theirs.named_parameters())
    assert {key for key, value in state.items() if value.is_param} == set(weights)

    for training in (True, True, True, False):
        array = integers(0, 6, *shape) if name == "Embedding" else normal(*shape) * 2 + 1
        results = []
        for library, model, named in ((GRADINE, ours, state), (PYTORCH, theirs.train(training), weights)):
            x = library.tensor(array, array.dtype == np.float32)
            inputs = [named[key].requires_grad_() for key in weights] + [x] * x.is_floating_point()
            with Tensor.train(training):
                result = outputs(model, x)
                results.append([*result, *library.derivatives(result, inputs, 1)])
        assert_same(*results, atol=1e-4)
        assert_same([state[key] for key in theirs.state_dict()], list(theirs.state_dict().values()))
