#!/usr/bin/env bash
# Usage: check.sh BUILD_DIR PYTHON, from the repository's root. Uses both kinds of install from outside the checkout.
set -euo pipefail
source_dir=$PWD
build=$(realpath "$1")
python=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$python" -m venv "$scratch/venv"
cd "$scratch"
unset PYTHONPATH
export XDG_CACHE_HOME=$scratch/cache

echo "== cmake --install, then find_package(gradine)"
cmake --install "$build" --prefix "$scratch/prefix" >/dev/null
cmake -S "$source_dir/tests/package" -B outside -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix" --log-level=WARNING
cmake --build outside
outside/outside
prefix/bin/gradine --help >/dev/null

echo "== pip install"
venv/bin/pip install --quiet --disable-pip-version-check --config-settings build-dir="$build-wheel" "$source_dir"
venv/bin/gradine --help >/dev/null
venv/bin/python - <<'PYTHON'
from gradine import Tensor

x = Tensor([[1.0, 2.0], [3.0, 4.0]])
assert (x @ x + 1).numpy().tolist() == [[8.0, 11.0], [16.0, 23.0]]
PYTHON
libraries=$(ldd venv/bin/gradine venv/lib/python*/site-packages/gradine/_core*.so)
if grep -E 'libfmt|libxxhash|libLLVM' <<<"$libraries"; then
  echo "The wheel must not be linked against those libraries." >&2
  exit 1
fi
echo "Both packages work."
