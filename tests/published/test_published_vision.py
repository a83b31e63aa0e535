"""microsoft/resnet-50 against transformers, and the cache against huggingface_hub."""

import re
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw

from gradine import Tensor, load_image
from gradine.hub import model_file
from gradine.models import ImageProcessor, ResNet

MODEL = "microsoft/resnet-50"
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    image = Image.new("RGB", (500, 400), "tan")
    draw = ImageDraw.Draw(image)
    draw.circle((250, 200), 160, "white", "black", 10)
    for hour in range(1, 13):
        place = (250 + 125 * np.sin(hour * np.pi / 6), 200 - 125 * np.cos(hour * np.pi / 6))
        draw.text(place, str(hour), "black", anchor="mm", font_size=36)
    draw.line([(190, 160), (250, 200), (335, 145)], "black", 8)
    image.save(path := tmp_path_factory.mktemp("images") / "clock.png")
    return path


@pytest.fixture(scope="module")
def reference(clock):
    """transformers' pixels, logits and labels."""
    pixels = transformers.ConvNextImageProcessorPil.from_pretrained(MODEL)(Image.open(clock), return_tensors="pt")
    model = transformers.ResNetForImageClassification.from_pretrained(MODEL)
    with torch.no_grad():
        return pixels.pixel_values, model(**pixels).logits, model.config.id2label


def test_resnet_50_gives_the_same_logits(clock, reference):
    pixels, logits, labels = reference
    model = ResNet(MODEL)
    assert_allclose(model(Tensor(pixels.numpy())).numpy(), logits, atol=1e-3, rtol=0)
    assert_allclose(ImageProcessor(MODEL)(load_image(clock)).numpy(), pixels[0], atol=1.01 / 255 / 0.224, rtol=0)
    assert dict(enumerate(model.config.labels)) == labels


@pytest.fixture(params=["command", "python", "c++"])
def classifier(request):
    if request.param != "c++":
        return ["gradine", "classify"] if request.param == "command" else [sys.executable, EXAMPLES / "classify.py"]
    return [request.getfixturevalue("built_examples") / "classify"]


def test_the_command_and_the_examples_see_a_clock(classifier, clock, reference):
    _, logits, labels = reference
    output = subprocess.run([*classifier, clock], capture_output=True, text=True, check=True).stdout
    percent, label = re.search(r"([\d.]+)%  (.*)", output).groups()
    assert label == labels[logits.argmax().item()] and "clock" in label
    assert float(percent) == pytest.approx(100 * logits.softmax(1).max().item(), abs=0.5)


def test_the_cache_is_shared_with_huggingface_hub_both_ways(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    ours = model_file(MODEL, "config.json")
    assert model_file(MODEL, "absent.json") is None
    assert huggingface_hub.hf_hub_download(MODEL, "config.json", cache_dir=tmp_path, local_files_only=True) == str(ours)

    theirs = huggingface_hub.hf_hub_download(MODEL, "preprocessor_config.json", cache_dir=tmp_path)
    assert huggingface_hub.scan_cache_dir(tmp_path).warnings == []
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert model_file(MODEL, "preprocessor_config.json") == Path(theirs)
