"""Images against Pillow, and ResNet, CLIP and their preprocessing against transformers, on seeded random weights."""

import io

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from gradine import Context, Tensor, load_image, nn
from gradine.models import Clip, ImageProcessor, ResNet


def picture(height=45, width=67, grain=8):
    coarse = np.random.default_rng(0).integers(0, 256, (height // grain + 1, width // grain + 1, 4), np.uint8)
    return Image.merge(
        "RGBA", [band.resize((width, height), Image.BICUBIC) for band in Image.fromarray(coarse).split()]
    )


def encoded(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def decoded(file, mode):
    return np.atleast_3d(ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert(mode))


@pytest.mark.parametrize(("stored", "mode"), [("1", "L"), ("L", "L"), ("LA", "LA"), ("P", "RGBA"), ("RGBA", "RGBA")])
def test_png_is_decoded_exactly(stored, mode):
    file = encoded(picture().convert(stored), "PNG")
    assert_array_equal(load_image(file).numpy(), decoded(file, mode), strict=True)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        ("L", {}),
        ("RGB", {}),
        ("RGB", {"subsampling": 0, "restart_marker_blocks": 3}),
        ("RGB", {"progressive": True}),
        ("CMYK", {}),
    ],
)
def test_jpeg_is_decoded_within_rounding(stored, options):
    file = encoded(picture().convert(stored), "JPEG", **options)
    assert_allclose(load_image(file).numpy().astype(int), decoded(file, "L" if stored == "L" else "RGB"), atol=3)
    with pytest.raises(ValueError, match="cut short"):
        load_image(file[:-100])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    file = encoded(picture().convert("RGB"), "JPEG", exif=exif)
    assert_allclose(load_image(file).numpy().astype(int), decoded(file, "RGB"), atol=3)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_damaged_jpeg_is_decoded_or_refused(progressive):
    file, random = encoded(picture().convert("RGB"), "JPEG", progressive=progressive), np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        damaged = np.frombuffer(file, np.uint8).copy()
        damaged[random.integers(0, len(file), 2)] = random.integers(0, 256, 2)
        try:
            assert load_image(damaged.tobytes()).ndim == 3
        except ValueError:
            refused += 1
    assert 0 < refused < 300


@pytest.mark.parametrize("size", [(131, 60), (20, 45), (300, 701)])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("ConvNext", {"size": {"shortest_edge": 33}, "resample": 3}),
        ("ConvNext", {"size": {"shortest_edge": 384}, "resample": 2}),
        ("CLIP", {"size": {"shortest_edge": 40}, "crop_size": {"height": 31, "width": 36}}),
        ("ViT", {"size": {"height": 30, "width": 50}, "resample": 1}),
    ],
)
def test_preprocessing_is_within_one_level(tmp_path, kind, settings, size):
    theirs = getattr(transformers, f"{kind}ImageProcessorPil")(**settings)
    theirs.save_pretrained(tmp_path)
    image = picture(*size, grain=2)
    expected = theirs(image.convert("RGB"), return_tensors="np").pixel_values[0]
    ours = ImageProcessor(tmp_path)(Tensor(np.asarray(image))).numpy()
    levels = np.abs(ours - expected) * 255 * np.reshape(theirs.image_std, (3, 1, 1))
    assert ours.shape == expected.shape and levels.max() < 1.01 and levels.mean() < 0.02


def saved(model, folder):
    """With every tensor moved off its initial value, so that mixing two up would show."""
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.1 * torch.randn_like(tensor)
    model.save_pretrained(folder)
    return model.eval()


def assert_close(ours, theirs, name=""):
    assert_allclose(ours.numpy(), theirs.detach().numpy(), atol=1e-4, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    "settings",
    [
        {"layer_type": "basic", "downsample_in_first_stage": True},
        {"layer_type": "bottleneck"},
        {"layer_type": "bottleneck", "downsample_in_bottleneck": True},
    ],
)
def test_resnet_gives_the_same_logits(tmp_path, settings):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 1], **settings)
    theirs, pixels = saved(transformers.ResNetForImageClassification(config), tmp_path), torch.randn(2, 3, 33, 28)
    assert_close(ResNet(tmp_path)(Tensor(pixels.numpy())), theirs(pixels).logits)


def test_a_resnet_with_no_classifier_takes_the_same_training_step(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1], layer_type="basic")
    theirs, pixels = saved(transformers.ResNetModel(config), tmp_path).train(), torch.randn(3, 3, 16, 16)
    theirs(pixels).pooler_output.square().mean().backward()
    torch.optim.SGD(theirs.parameters(), lr=0.5).step()

    ours = ResNet(tmp_path)
    optimizer = nn.optim.SGD(nn.state.get_parameters(ours), lr=0.5)
    with Context(TRAINING=1):
        ours.features(Tensor(pixels.numpy())).square().mean().backward()
        optimizer.step()
    state = nn.state.get_state_dict(ours.resnet)
    assert state.keys() == theirs.state_dict().keys()
    for name, tensor in theirs.state_dict().items():
        assert_close(state[name], tensor, name)


@pytest.mark.parametrize(("activation", "end"), [("quick_gelu", 2), ("gelu", 7)])
def test_clip_gives_the_same_embeddings_and_logits(tmp_path, activation, end):
    tower = {"intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 4, "hidden_act": activation}
    config = transformers.CLIPConfig(
        text_config={**tower, "hidden_size": 16, "vocab_size": 50, "bos_token_id": 0, "eos_token_id": end},
        vision_config={**tower, "hidden_size": 24, "image_size": 20, "patch_size": 6},
        projection_dim=12,
    )
    theirs, pixels = saved(transformers.CLIPModel(config), tmp_path), torch.randn(2, 3, 20, 20)
    ids = torch.tensor([[0, 11, 49, 7, 7, 7], [0, 7, 3, 3, 49, 49], [0, 30, 20, 49, 9, 7]])
    ours, our_ids, our_pixels = Clip(tmp_path), Tensor(ids.numpy()), Tensor(pixels.numpy())
    assert_close(ours.encode_text(our_ids), theirs.get_text_features(ids).pooler_output)
    assert_close(ours.encode_image(our_pixels), theirs.get_image_features(pixels).pooler_output)
    assert_close(ours(our_ids, our_pixels), theirs(ids, pixels).logits_per_image)
    assert nn.state.get_state_dict(ours).keys() == theirs.state_dict().keys()
    with pytest.raises(ValueError, match="1 to 77 tokens"):
        ours.encode_text(Tensor.zeros(1, 78, dtype="int32"))
    with pytest.raises(ValueError, match="20 x 20 pixels"):
        ours.encode_image(Tensor.zeros(1, 3, 24, 24))
