#!/usr/bin/env bash
# Usage, in an unpacked GPU kit: run.sh [FOLDER [PRESET]]
# Runs the CUDA tests, the speed benchmark and two short runs, and writes what they give to FOLDER. Each step has a time
# limit, so that all end within ten minutes, and a failed step does not stop the next. The machine's Python is not changed.
set -uo pipefail
out=$(realpath -m "${1:-gpu-results}")
preset=${2:-quick}
python=${PYTHON:-python3}
cd "$(dirname "$0")" && mkdir -p "$out" && : >"$out/summary.txt" || exit 2
export PYTHONPATH=$PWD:$PWD/packages${PYTHONPATH:+:$PYTHONPATH} BENCHMARK_DATA=$PWD/data BENCHMARK_OFFLINE=1
failed=0

step() {
  local name=$1 limit=$2 began=$SECONDS status
  shift 2
  timeout --signal INT --kill-after 5 "$limit" "$python" "$@" >"$out/$name.txt" 2>&1
  status=$?
  case $status in
    0) verdict=ok ;;
    124 | 137) verdict="stopped at its limit" ;;
    *) verdict="FAILED: $(tail -n 1 "$out/$name.txt")" ;;
  esac
  echo "$name, $((SECONDS - began)) s: $verdict" | tee -a "$out/summary.txt"
  [ "$status" = 0 ] || failed=1
  return "$status"
}

step install 30 -m pip install --no-index --no-deps --upgrade --target packages wheels/*.whl || exit 1
step device 30 -c '
import sys, torch, benchmark.api
from benchmark.learners.runtime import gpu_trouble
print(sys.version, torch.__version__, gpu_trouble() or torch.cuda.get_device_name(), sep="\n")
sys.exit(bool(gpu_trouble()))' || exit 1
step tests 150 -m pytest -m cuda tests/benchmark/{learners,execution} tests/benchmark/cli/test_speed.py
step speed 120 -m benchmark speed --gpu
run=(-m benchmark run --method bpd --device cuda --workers 1 --preset "$preset")
step table 100 "${run[@]}" --dataset concrete --out "$out/table"
step images 135 "${run[@]}" --dataset mnist --out "$out/images"
exit "$failed"
