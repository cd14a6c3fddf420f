#!/usr/bin/env bash
# Installs the last commit as a user would, from a wheel and from its git URL, each into a fresh environment. Each
# then runs the demo and its report in a folder that has its own `methods/` and `analysis.py`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export BENCHMARK_OFFLINE=1
unset PYTHONPATH # or pip would find the checkout there, and install nothing

git clone --quiet "$root" "$scratch/clone"
"$root/.venv/bin/python" -m pip wheel --quiet --no-deps --wheel-dir "$scratch" "$scratch/clone"
for source in "$scratch"/depthbench-*.whl "git+file://$root"; do
  cd "$(mktemp -d "$scratch/user.XXXX")"
  "${PYTHON:-python3}" -m venv env
  env/bin/pip install --quiet --no-compile --constraint "$root/constraints.txt" "$source"
  mkdir methods
  echo 'raise SystemExit("the wrong one")' | tee analysis.py >methods/__init__.py
  env/bin/python -m benchmark run --method bpd --suite demo --preset smoke --workers 2 --out run
  rm run/report.html
  env/bin/depthbench report run
  test -s run/report.html
  mkdir mine # one cell of a shipped run, which --published must set among the others
  cp "$root/results/uci-quick/run.json" mine
  head -n 2 "$root/results/uci-quick/scores.csv" >mine/scores.csv
  env/bin/depthbench report mine --published
  grep -q 'shipped with depthbench' mine/tables/main.tex
  rm -r env # with CUDA's libraries, it holds several gigabytes
  echo "Works: $source"
done
