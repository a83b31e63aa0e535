#!/usr/bin/env bash
# Usage: bench/run.sh BUILD_DIR [arguments of measure.py], from the repository's root. `make bench` calls it.
# Finds a Python that has PyTorch, builds the module for that Python, and measures.
set -euo pipefail
build=$1
shift

python=${BENCH_PYTHON:-}
if [[ -z $python ]]; then
  peers=$(realpath -m "$build/peers")
  python=$peers/bin/python
  if [[ ! -x $python ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "The benchmark compares Gradine with PyTorch. Either name a Python that has PyTorch and NumPy, as in" >&2
      echo "'make bench BENCH_PYTHON=/path/to/python', or install micromamba, which fetches them from conda-forge." >&2
      exit 1
    fi
    echo "Installing PyTorch and ONNX Runtime from conda-forge into $peers"
    micromamba create --yes --quiet --prefix "$peers" --channel conda-forge \
      python=3.11 numpy pytorch-cpu onnx onnxruntime
  fi
fi

has_module() { "$python" -c "import importlib.util as util; exit(not util.find_spec('$1'))"; }
if ! has_module torch || ! has_module numpy; then
  echo "$python is not a Python that has PyTorch and NumPy." >&2
  exit 1
fi
engines=gradine,torch
if has_module onnx && has_module onnxruntime; then engines+=,ort; fi

cmake -S . -B "$build" -G Ninja --log-level=WARNING -DGRADINE_TESTS=OFF -DGRADINE_CLI=OFF -DGRADINE_PYTHON=ON \
  -U '*Python_*' -DPython_EXECUTABLE="$(command -v "$python")" \
  -Dnanobind_DIR="$(.venv/bin/python -m nanobind --cmake_dir)"
cmake --build "$build"
PYTHONPATH=$build/python exec "$python" bench/measure.py --engines "$engines" "$@"
