"""A tiny ResNet: saved, loaded, fine-tuned, and run by `gradine classify`."""

import copy
import json
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pictures import png

from gradine import Context, GlobalCounters, Tensor, TinyJit, load_image, nn
from gradine.models import ImageProcessor, ResNet, ResNetConfig

SIZES = {"embedding_size": 8, "hidden_sizes": [8], "depths": [1], "layer_type": "basic"}
LABELS = ["cat", "dog", "émeu"]
SETTINGS = {
    "config.json": {"model_type": "resnet", "id2label": dict(reversed(list(enumerate(LABELS)))), **SIZES},
    "preprocessor_config.json": {
        "image_processor_type": "ConvNextImageProcessor",
        "size": 16,
        "resample": 3,
        "image_mean": 0.5,
        "image_std": [0.01, 0.01, 0.02],
    },
}


@pytest.fixture
def folder(tmp_path):
    Tensor.manual_seed(0)
    model = ResNet(ResNetConfig(**SIZES, labels=LABELS))
    nn.state.safe_save(nn.state.get_state_dict(model), tmp_path / "model.safetensors")
    for name, settings in SETTINGS.items():
        (tmp_path / name).write_text(json.dumps(settings))
    (tmp_path / "a.png").write_bytes(png(np.random.default_rng(0).integers(0, 256, (20, 31, 4), np.uint8), 6))
    (tmp_path / "thin.png").write_bytes(png(np.full((1, 9000, 1), 200, np.uint8), 0))
    return tmp_path


def classify(folder, *arguments):
    return subprocess.run(
        ["gradine", "classify", "--model", ".", *arguments], cwd=folder, capture_output=True, text=True
    )


def test_the_command_prints_the_likeliest_classes_of_each_image(folder):
    model, process, expected = ResNet(folder), ImageProcessor(folder), []
    for name in ("a.png", "thin.png", "a.png"):
        chances = model(process(load_image(folder / name))[None]).softmax()[0].numpy()
        expected += [name, *(f"{100 * chances[best]:8.2f}%  {LABELS[best]}" for best in np.argsort(-chances)[:2])]
    result = classify(folder, "a.png", "thin.png", "a.png", "--top", "2")
    assert (result.returncode, result.stderr, result.stdout.splitlines()) == (0, "", expected)
    assert len(classify(folder, "a.png").stdout.splitlines()) == 1 + len(LABELS)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"model_type": "vit"}, "its model_type is 'vit', and must be resnet"),
        ("config.json", {"depths": [10**9]}, "config.json: each of depths must be from 1 to 1024"),
        ("config.json", {"depths": [2]}, "lack 'encoder.stages.0.layers.1.layer.0.convolution.weight'"),
        ("config.json", {"hidden_act": "gelu"}, "only relu is supported"),
        ("config.json", {"id2label": {"0": "a", "2": "b"}}, "id2label has no label 1"),
        ("preprocessor_config.json", {"resample": 0}, "preprocessor_config.json: resample is 0"),
        ("preprocessor_config.json", {"image_processor_type": "Other"}, "its processor is 'Other'"),
        ("a.png", {}, "a.png: it is not a PNG or JPEG image"),
    ],
)
def test_a_fault_is_one_line(folder, file, change, message):
    (folder / file).write_text(json.dumps(SETTINGS.get(file, {}) | change))
    result = classify(folder, "a.png")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1) and message in result.stderr


def test_the_processor_may_be_described_beside_a_tokeniser(folder):
    image = load_image(folder / "a.png")
    expected = ImageProcessor(folder)(image).tolist()
    (folder / "preprocessor_config.json").unlink()
    (folder / "processor_config.json").write_text(json.dumps({"image_processor": SETTINGS["preprocessor_config.json"]}))
    assert ImageProcessor(folder)(image).tolist() == expected


def test_wrong_images_are_refused(folder):
    with pytest.raises(ValueError, match=r"\(batch, 3, height, width\), not \(1, 16, 16, 3\)"):
        ResNet(folder)(Tensor.zeros(1, 16, 16, 3))
    with pytest.raises(TypeError, match="normalised floats"):
        ResNet(folder)(Tensor.zeros(1, 3, 16, 16, dtype="uint8"))
    with pytest.raises(ValueError, match="1 to 4 channels"):
        ImageProcessor(folder)(Tensor.zeros(3, 16, 16, dtype="uint8"))
    with pytest.raises(ValueError, match="no classifier"):
        ResNet(ResNetConfig(**SIZES))(Tensor.zeros(1, 3, 16, 16))


def test_a_replay_runs_no_kernel_for_batch_norm(folder):
    model, pixels = ResNet(folder), Tensor.randn(1, 3, 16, 16).realize()
    stem, block = model.resnet.embedder.embedder, model.resnet.encoder.stages[0].layers[0].layer

    def without_batch_norm(x):
        x = x.conv2d(stem.convolution.weight, stride=2, padding=3).relu().max_pool2d(3, 2, padding=1)
        y = x.conv2d(block[0].convolution.weight, padding=1).relu().conv2d(block[1].convolution.weight, padding=1)
        return (x + y).relu().mean((2, 3))

    def replay(function):
        jitted = TinyJit(function)
        for _ in range(4):
            GlobalCounters.reset()
            result = jitted(pixels).numpy()
        return result, GlobalCounters.kernel_count

    (ours, our_kernels), (plain, plain_kernels) = replay(model.features), replay(without_batch_norm)
    # A new batch norm changes nothing but for its epsilon.
    assert_allclose(ours, plain, rtol=1e-4)
    assert our_kernels == plain_kernels


def test_a_new_classifier_learns_on_shared_weights(folder):
    original = ResNet(folder)
    untouched, model = copy.deepcopy(original), original.with_labels(["dark", "light"])
    optimizer = nn.optim.SGD(nn.state.get_parameters(model.classifier), lr=0.1)
    labels = Tensor([0, 1, 0, 1])
    pixels = (Tensor.randn(4, 3, 16, 16) + 2 * labels.reshape(4, 1, 1, 1) - 1).realize()

    @TinyJit
    def step():
        optimizer.zero_grad()
        loss = model(pixels).cross_entropy(labels).backward()
        optimizer.step()
        return loss

    with Context(TRAINING=1):
        losses = [step().item() for _ in range(30)]
    assert losses[-1] < losses[0] / 2
    counts = [each.resnet.embedder.embedder.normalization.num_batches_tracked.item() for each in (original, untouched)]
    assert counts == [30, 0] and original.config.labels == LABELS
