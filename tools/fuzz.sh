#!/usr/bin/env bash
# Fuzzes each parser from generated seeds, under AddressSanitizer and UBSan.
#
#   tools/fuzz.sh BUILD [INPUTS [TARGET...]]
#
# BUILD is a configured build folder. Each target gets so many INPUTS, 10000 by default, made from $FUZZ_SEED.
# An input that fails is left in BUILD/fuzz/runs/TARGET. It needs clang-19 and libclang-rt-19-dev.
set -euo pipefail
build=$(realpath "${1:?usage: $0 BUILD [INPUTS [TARGET...]]}")
inputs=${2:-10000}
targets=("${@:3}")
cd "$(dirname "$0")/.."
fuzz=$build/fuzz

cmake --build "$build" --target gradine
cmake -S tests/fuzz -B "$fuzz" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-19 \
  -DGRADINE_LIBRARY="$build/libgradine.a"
cmake --build "$fuzz"

rm -rf "$fuzz/seeds" "$fuzz/runs"
.venv/bin/python tests/fuzz/write_seeds.py "$fuzz/seeds"
((${#targets[@]})) || mapfile -t targets < <(ls "$fuzz/seeds")

# Recording where each block was allocated would take much of the time. Running a failed input again shows it.
export ASAN_OPTIONS=malloc_context_size=0:detect_stack_use_after_return=0:quarantine_size_mb=16
failed=0
for target in "${targets[@]}"; do
  mkdir -p "$fuzz/runs/$target"
  cd "$fuzz/runs/$target"
  if FUZZ_TARGET=$target XDG_CACHE_HOME=$build/cache "$fuzz/fuzz_parsers" -seed="${FUZZ_SEED:-1}" \
    -runs="$inputs" -print_funcs=0 -max_len=8192 "$fuzz/seeds/$target" 2>log; then
    echo "$target: $(awk '/DONE/ { print substr($1, 2) " inputs reached " $4 " edges" }' log)"
  else
    tail -n 60 log
    echo "$target FAILED. The input and the log are in $PWD"
    failed=1
  fi
done
exit $failed
