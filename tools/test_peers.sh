#!/usr/bin/env bash
# Usage: tools/test_peers.sh BUILD_DIR [arguments of pytest], from the repository's root. `make test-peers` calls it.
# Finds a Python that has PyTorch and tinygrad, and compares the module in BUILD_DIR with them.
set -euo pipefail
build=$1
shift

python=${PEERS_PYTHON:-}
if [[ -z $python ]]; then
  peers=$(realpath -m "$build-peers/environment")
  python=$peers/bin/python
  if [[ ! -f $peers/installed ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "These tests need PyTorch 2.13, tinygrad 0.14 and pytest. Either name a Python that has them, as in" >&2
      echo "'make test-peers PEERS_PYTHON=/path/to/python', or install micromamba, which fetches them." >&2
      exit 1
    fi
    echo "Installing PyTorch from conda-forge, and tinygrad, into $peers"
    rm -rf "$peers"
    micromamba create --yes --quiet --prefix "$peers" --channel conda-forge \
      "python=$(.venv/bin/python -c 'import sys; print(*sys.version_info[:2], sep=".")')" \
      numpy pip pytest pytorch-cpu=2.13
    "$python" -m pip install --quiet --disable-pip-version-check tinygrad==0.14.0
    touch "$peers/installed"
  fi
fi

if ! "$python" -c "import importlib.util as util; exit(not all(map(util.find_spec, ['torch', 'tinygrad', 'pytest'])))"; then
  echo "$python is not a Python that has PyTorch, tinygrad and pytest." >&2
  exit 1
fi

# A module is built for one version of Python.
abi() { "$1" -c "import sysconfig; print(sysconfig.get_config_var('EXT_SUFFIX'))"; }
if [[ $(abi "$python") != "$(abi .venv/bin/python)" ]]; then
  build+=-peers
  cmake -S . -B "$build" -G Ninja --log-level=WARNING -DGRADINE_TESTS=OFF -DGRADINE_CLI=OFF -DGRADINE_PYTHON=ON \
    -U '*Python_*' -DPython_EXECUTABLE="$(command -v "$python")" \
    -Dnanobind_DIR="$(.venv/bin/python -m nanobind --cmake_dir)"
  cmake --build "$build"
fi

build=$(realpath "$build")
PYTHONPATH=$build/python GRADINE_VERIFY=1 XDG_CACHE_HOME=$build/cache \
  exec "$python" -m pytest -q tests/peers tests/python/test_signatures.py "$@"
