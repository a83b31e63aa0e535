"""Models that load published weights, by their name on the Hugging Face hub or from a folder."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gradine.models.bert import Bert, BertConfig
    from gradine.models.clip import Clip
    from gradine.models.image_processor import ImageProcessor
    from gradine.models.language_model import Generation, LanguageModel
    from gradine.models.resnet import ResNet, ResNetConfig

__all__ = ["Bert", "BertConfig", "Clip", "Generation", "ImageProcessor", "LanguageModel", "ResNet", "ResNetConfig"]

_MODULES = {
    "Bert": "bert",
    "BertConfig": "bert",
    "Clip": "clip",
    "Generation": "language_model",
    "ImageProcessor": "image_processor",
    "LanguageModel": "language_model",
    "ResNet": "resnet",
    "ResNetConfig": "resnet",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
