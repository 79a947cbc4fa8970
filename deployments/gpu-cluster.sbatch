#!/usr/bin/env bash
# The pipeline on several GPU nodes under Slurm: sbatch deployments/gpu-cluster.sbatch CONFIG.yaml
# Every node needs the same graphmill[gpu], and the store on a shared folder or on object storage.
# Dask has no password: INTERFACE must name a network that only trusted machines can reach.
#SBATCH --job-name=graphmill
#SBATCH --nodes=4
#SBATCH --gpus-per-node=8
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
set -euo pipefail

config=${1:?name the config file}
interface=${INTERFACE:-ib0}
address=tcp://$(ip -4 -brief address show "$interface" | awk '{sub("/.*", "", $3); print $3}'):8786
export NCCL_SOCKET_IFNAME=$interface GLOO_SOCKET_IFNAME=$interface

trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
# A worker inside a compiler or in cuGraph sends no heartbeat, and must not be restarted for that.
DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL=None \
    dask scheduler --interface "$interface" --port 8786 --no-dashboard &
# One worker for each GPU of each node, with one memory pool for RAPIDS, CuPy and PyTorch.
# With a memory limit, Dask would pause a worker for ever: it cannot spill graphmill's arrays.
srun dask-cuda-worker "$address" --interface "$interface" --no-dashboard --memory-limit 0 \
    --rmm-pool-size 1GiB --rmm-maximum-pool-size 0.9 --rmm-track-allocations \
    --set-rmm-allocator-for-libs cupy,torch &

graphmill run "$config" --scheduler "$address" --device gpu \
    --workers $((SLURM_JOB_NUM_NODES * SLURM_GPUS_ON_NODE))
