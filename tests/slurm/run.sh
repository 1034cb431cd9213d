#!/usr/bin/env bash
# Starts a Slurm cluster of one node on this machine's loopback, as root, and runs dyseg under each kind of srun.
# Usage: tests/slurm/run.sh [DYSEG]
source "$(dirname "$0")/../../tools/common.sh"

dyseg=$(realpath "${1:-build/bin/dyseg}")
config=$PWD/configs/demo.yml
tools/setup.sh slurm
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$work"' EXIT
cd "$work"
chmod 755 .
mkdir state spool

export SLURM_CONF=$work/slurm.conf OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
cat > slurm.conf << END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmctldPort=16817
SlurmdPort=16818
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/controller.pid
SlurmdPidFile=$work/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node NodeAddr=127.0.0.1 NodeHostname=$(hostname -s) CPUs=$(nproc)
PartitionName=all Nodes=node Default=YES
END
mungekey --create --keyfile munge.key
munged --foreground --force --key-file munge.key --socket "$work/munge.socket" --pid-file munge.pid \
  --seed-file munge.seed &> munge.log &
sleep 1
slurmctld -D &> controller.log &
slurmd -D -N node &> node.log &

fail() { echo "slurm: $*" >&2 && tail -n 20 ./*.log >&2 && exit 1; }
timeout 60 srun true &> srun.log || fail "the cluster did not start"
"$dyseg" demo > /dev/null

for interface in pmix pmi2 none; do
  status=0
  timeout 60 srun --mpi=$interface --ntasks 2 --overcommit "$dyseg" train --config "$config" --device cpu --iters 2 \
    --save_dir $interface &> srun.log || status=$?
  if ((status == 0)); then
    [[ $(grep -c 'Processes: 2\|Saved' srun.log) == 2 ]] || fail "--mpi=$interface did not make one run of two ranks"
    echo "--mpi=$interface: one run of two ranks, on $(grep -o '[0-9]* threads\?' srun.log | head -1) each"
  else
    [[ $interface != pmix && ! -e $interface ]] || fail "--mpi=$interface failed, or left files"
    grep -m1 'srun --mpi=pmix' srun.log || fail "--mpi=$interface stopped without the reason"
  fi
done
echo "slurm: passed"
