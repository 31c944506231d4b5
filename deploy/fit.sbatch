#!/usr/bin/env bash
#SBATCH --job-name=steelyard
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
#
# sbatch deploy/fit.sbatch MODEL OUTPUT [options of `steelyard fit`]
#
# A fit that outlasts its job: submit the same command again, and it goes on from where it was,
# to the same draws. A fit that is sure to end in time needs only `steelyard fit`.
set -euo pipefail
model=$1 output=$2
mkdir -p "$output"

# The server takes its cores and memory from the job's limits. Only you can open its socket.
sockets=$(mktemp -d)
export STEELYARD_SERVER=unix:$sockets/socket
coproc server {
  exec steelyard-server --listen "$STEELYARD_SERVER" --data-dir "$output/store" --log-level warning
}
pid=$!
trap 'kill "$pid"; wait "$pid"; rm -r "$sockets"' EXIT
read -r _ <&"${server[0]}"

if [[ ! -s $output/run ]]; then
  steelyard fit "$model" --detach --json "${@:3}" | grep -oE '[0-9a-f]{16}' >"$output/run"
fi
# A fit that fails its checks exits 3, and its files are still wanted.
steelyard runs watch "$(<"$output/run")" >/dev/null || (($? == 3))
steelyard runs get "$(<"$output/run")" -o "$output"
