#!/usr/bin/env bash
# A Ray cluster inside one SLURM job. NOT TRIED on SLURM. Submit it from the environment that has depthbench:
#
#   sbatch slurm.sh run --method all --suite uci --preset standard
#
# Submitting it again resumes the run. For GPUs, add --gpus-per-node to sbatch.
#SBATCH --job-name=depthbench
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=12:00:00
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
head=$SLURMD_NODENAME # this script runs on the job's first node
address=$(hostname -I | cut -d' ' -f1):6379
gpus=${SLURM_GPUS_ON_NODE:-0}

# Ray's head asks cloud metadata addresses where it runs, unless this file is in its home.
ray_home=$(mktemp -d)
echo '{}' >"$ray_home/ray_bootstrap_config.yaml"

# Two of the head's cores are left to the driver and to Ray.
HOME=$ray_home ray start --head --node-ip-address="${address%:*}" --port=6379 --include-dashboard=false \
  --num-cpus=$((SLURM_CPUS_PER_TASK - 2)) --num-gpus="$gpus"
others=$((SLURM_JOB_NUM_NODES - 1))
if [ "$others" -gt 0 ]; then
  srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$head" \
    ray start --address="$address" --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="$gpus" --block &
fi

# A run plans for the nodes that it finds, so wait up to five minutes for all. SLURM ends them with the job.
for _ in $(seq 60); do
  joined=$(python -c "import ray; ray.init('$address', logging_level='ERROR'); print(len(ray.nodes()))")
  [ "$joined" -ge "$SLURM_JOB_NUM_NODES" ] && break
  sleep 5
done
depthbench "$@" --address "$address"
