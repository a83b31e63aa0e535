"""BEAM, as a user meets it."""

import os
import subprocess
import sys

PRELUDE = """
import numpy as np
from gradine import Context, Tensor
a = np.random.default_rng(0).standard_normal((200, 200), dtype=np.float32)
x = Tensor(a).realize()
"""


def python(program, cache, **settings):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)} | settings
    command = [sys.executable, "-c", PRELUDE + program]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result


def test_a_search_is_reported_once_keeps_the_values_and_caches_no_losers(tmp_path):
    program = """
x.softmax(-1).realize()
with Context(BEAM=2, BEAM_SECONDS=1):
    found = x.softmax(-1).numpy()
np.testing.assert_allclose(found, np.exp(a) / np.exp(a).sum(-1, keepdims=True), rtol=1e-5)
np.testing.assert_array_equal(x.numpy(), a)
"""
    first = python(program, tmp_path)
    (line,) = first.stderr.splitlines()
    assert line.startswith("BEAM 1/1 rows_200:") and line.endswith(" tried")
    assert first.stdout == ""
    # The default's code, the result and the winner's code.
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) <= 3
    assert python(program, tmp_path).stderr == ""


def test_ctrl_c_stops_a_search_that_has_no_limit(tmp_path):
    program = """
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
product = x @ x
try:
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with Context(BEAM=1000, BEAM_SECONDS=0):
        product.realize()
except KeyboardInterrupt:
    np.testing.assert_allclose(product.numpy(), a @ a, atol=1e-3)
    print("stopped")
"""
    assert python(program, tmp_path).stdout == "stopped\n"
