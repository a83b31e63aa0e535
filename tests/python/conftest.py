import pytest

from gradine import Context, Tensor


@pytest.fixture(params=["CPU", "INTERP"])
def device(request):
    """Runs a test with each of these as the default device."""
    with Context(DEV=request.param):
        yield request.param


@pytest.fixture(autouse=True)
def seeded():
    Tensor.manual_seed(0)
