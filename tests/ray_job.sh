#!/usr/bin/env bash
# Tries `ray job submit` on three machines, which are network namespaces with no route out. It needs root, iproute2, and
# `ray[default]` beside depthbench. The job has a user's method in several files and a user's tuner, and its worker nodes
# can see neither those nor depthbench. One node is lost half-way, and the scores must be those of one process.
# Ray warns that it finds no route to a public address, by which it would learn its own. That is as it should be.
set -euo pipefail
[ -n "${INSIDE:-}" ] || exec env INSIDE=1 unshare --net --mount --pid --fork --kill-child --mount-proc "$0"
root=$(cd "$(dirname "$0")/.." && pwd)
mount -t tmpfs none /run
scratch=/run/job && mkdir -p $scratch/{home,user/parts,extra/of_the_job,results} && cd $scratch/user
echo '{}' >$scratch/home/ray_bootstrap_config.yaml # or Ray asks the cloud metadata addresses
export HOME=$scratch/home RAY_TMPDIR=$scratch BENCHMARK_OFFLINE=1 RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$RANDOM$RANDOM$RANDOM
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled RAY_ENABLE_UV_RUN_RUNTIME_ENV=0

cp "$root/docs/examples/tuner.py" .
cp "$root/docs/examples/mfvi.py" parts/base.py
touch parts/__init__.py
touch $scratch/extra/of_the_job/__init__.py
echo 'raise SystemExit("the wrong one")' >analysis.py
cat >mine.py <<'PYTHON'
import importlib
from parts.base import MFVI

class Mine(MFVI):
    def __init__(self, problem, config):
        importlib.import_module("of_the_job")
        super().__init__(problem, config)
PYTHON
run=(depthbench run --method mine.py:Mine bpd --tuner tuner.py:LocalSearch --dataset diabetes --preset smoke --splits 20)
PYTHONPATH=$scratch/extra${PYTHONPATH:+:$PYTHONPATH} "${run[@]}" --workers 1 --out $scratch/results/alone >/dev/null

cd $scratch
ip link set lo up && ip link add hub type bridge && ip address add 10.7.0.1/24 dev hub && ip link set hub up
small=(--object-store-memory 200000000 --disable-usage-stats)
ray start --head --node-ip-address 10.7.0.1 --port 6379 --num-cpus 0 "${small[@]}" >/dev/null
for n in 2 3; do
  ip netns add node$n && ip link add to$n type veth peer name eth0 netns node$n && ip link set to$n master hub up
  ip -n node$n address add 10.7.0.$n/24 dev eth0 && ip -n node$n link set eth0 up && ip -n node$n link set lo up
  # shellcheck disable=SC2016
  ip netns exec node$n bash -c 'for each in "$0"/{benchmark,methods,analysis,search_spaces,docs} user extra results ray; do
      mount -t tmpfs none "$each"; done; exec "$@"' "$root" \
    ray start --address 10.7.0.1:6379 --node-ip-address 10.7.0.$n --num-cpus 1 "${small[@]}" >/dev/null
done

submit() {
  ray job submit --address http://127.0.0.1:8265 --working-dir user \
    --runtime-env-json '{"py_modules": ["extra/of_the_job"], "excludes": ["*.log"]}' -- "${run[@]}" "$@"
}
if submit >refused.log 2>&1 || ! grep "Ray deletes" refused.log; then
  cat refused.log && exit 1
fi

submit --out $scratch/results/job &
until [ "$(find results -path '*/job/journals/*' -name '*.jsonl' | wc -l)" -ge 15 ]; do
  kill -0 $! && sleep 0.2
done
ip netns pids node2 | xargs kill -KILL
echo "A node is lost."
wait $!
python - <<'PYTHON'
import benchmark, pandas as pd
alone, job = (benchmark.load_run(f"results/{name}").scores.drop(columns="seconds") for name in ("alone", "job"))
pd.testing.assert_frame_equal(alone, job, check_exact=True)
print(f"Works: {(job.status == 'ok').sum()} of {len(job)} cells are ok, and equal those of one process.")
PYTHON
