#!/bin/bash
# Runs any meanfield-fem command, and queues it again until it is done. With the environment active:
#
#   sbatch demos/job.slurm forward demos/case.toml --out out/case
#   sbatch --ntasks=64 --time=4:00:00 demos/job.slurm learn data.h5 --out out/fit
#
#SBATCH --job-name=meanfield-fem
#SBATCH --ntasks=2
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# Five minutes before the time limit, Slurm sends SIGUSR1: the ranks save, and exit with 75.
srun --mpi=pmi2 --kill-on-bad-exit meanfield-fem "$@"
status=$?
if [ "$status" -eq 75 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
