#!/usr/bin/env bash
# Usage, in an unpacked GPU kit: run.sh [FOLDER [PART...]], where the parts are tests, runs and speed.
# Writes what each step gives to FOLDER. Each has a time limit, so that all end within ten minutes, and a failed step
# does not stop the next. The machine's Python is not changed.
set -uo pipefail
out=$(realpath -m "${1:-gpu-results}")
parts=" ${*:2} "
python=${PYTHON:-python3}
cd "$(dirname "$0")" && mkdir -p "$out" && : >"$out/summary.txt" || exit 2
export PYTHONPATH=$PWD:$PWD/packages${PYTHONPATH:+:$PYTHONPATH} BENCHMARK_DATA=$PWD/data BENCHMARK_OFFLINE=1
export PYTHONUNBUFFERED=1

wanted() { [[ $parts == "  " || $parts == *" $1 "* ]]; }

step() {
  local name=$1 limit=$2 began=$SECONDS status verdict
  shift 2
  timeout --signal INT --kill-after 5 "$limit" "$python" "$@" >"$out/$name.txt" 2>&1
  status=$?
  case $status in
    0) verdict=ok ;;
    124 | 137) verdict="stopped at its limit" ;;
    *) verdict="FAILED: $(tail -n 1 "$out/$name.txt")" ;;
  esac
  echo "$name, $((SECONDS - began)) s: $verdict" | tee -a "$out/summary.txt"
  return "$status"
}

whole_run() {
  local dataset=$1 device=$2 limit=$3 name=$1-$2
  shift 3
  step "$name" "$limit" -m benchmark run --method bpd --dataset "$dataset" --device "$device" --workers 1 \
    --out "$out/$name" "$@"
}

# A failed capture spoils its process, so a test that failed says little until it has run in a process of its own.
cuda_tests() {
  local failed test number=0 jobs=()
  step tests 140 -m pytest -m cuda -rfE --numprocesses auto --maxprocesses 12 \
    tests/benchmark/{cli/test_gpu.py,cli/test_speed.py,execution,training} && return
  mapfile -t failed < <(awk '/^(FAILED|ERROR) tests/ {print $2}' "$out/tests.txt" | head -n 12)
  for test in "${failed[@]}"; do
    number=$((number + 1))
    step "alone-$number" 50 -m pytest "$test" &
    jobs+=($!)
  done
  [ "$number" = 0 ] || wait "${jobs[@]}"
}

step install 20 -m pip install --no-index --no-deps --upgrade --target packages wheels/*.whl || exit 1
step device 40 -c '
import sys, numpy, torch, benchmark.api
from benchmark.execution.workers import describe_hardware
from benchmark.training.runtime import gpu_trouble
print(sys.version, numpy.__version__, torch.__version__, gpu_trouble() or describe_hardware("cuda"), sep="\n")
sys.exit(bool(gpu_trouble()))' || exit 1

echo 'budgets = [400]' >"$out/short.toml" # a search would take one core too long
short=(--tuner default --preset "$out/short.toml" --train-images 5000)

if wanted runs; then # each on one core, beside what follows
  whole_run concrete cpu 300 &
  whole_run mnist cpu 300 "${short[@]}" &
fi
if wanted tests; then cuda_tests; fi
if wanted runs; then
  whole_run concrete cuda 90
  whole_run mnist cuda 40 "${short[@]}"
  wait
  step scores 15 -c '
import sys, pathlib, pandas
for run in ("concrete-cpu", "concrete-cuda", "mnist-cpu", "mnist-cuda"):
    scores = pandas.read_csv(pathlib.Path(sys.argv[1], run, "scores.csv"))
    print(run, scores.filter(["ll", "rmse", "error", "depth", "seconds"]).mean().dropna().round(4).to_dict())' "$out"
fi
if wanted speed; then step speed 160 -m benchmark speed --gpu --seconds 1; fi
! grep -qv ': ok$' "$out/summary.txt"
