import pytest
import torch

import gradine


@pytest.fixture(autouse=True)
def seeded():
    gradine.Tensor.manual_seed(0)
    torch.manual_seed(0)
