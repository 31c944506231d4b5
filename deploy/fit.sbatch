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
# to the same draws. Another model, other data or other options start a new fit.
# A fit that is sure to end in time needs only `steelyard fit`.
set -euo pipefail
model=$1 output=$2
mkdir -p "$output"
options=() formats=()
for word in "${@:3}"; do
  if [[ $word == --getdist ]]; then formats+=("$word"); else options+=("$word"); fi
done

# Not every cluster enforces its limits where the server could see them.
cores=${SLURM_CPUS_PER_TASK:-${SLURM_CPUS_ON_NODE:-}}
mebibytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * ${cores:-1}))}
[[ -z $cores ]] || export STEELYARD_THREADS=${STEELYARD_THREADS:-$cores}
((mebibytes == 0)) || export STEELYARD_MEMORY=${STEELYARD_MEMORY:-$((mebibytes * 3 / 4))MiB}
# These would be meant for a lab's server.
unset STEELYARD_{HTTP,TOKENS,TLS_CERT,TLS_KEY,TLS_ROOTS}

# Only you can open the socket. Its path must be short, which a cluster's TMPDIR may not be.
parent=${TMPDIR:-/tmp}
((${#parent} < 80)) || parent=/tmp
sockets=$(mktemp -d -p "$parent")
export STEELYARD_SERVER=unix:$sockets/socket
coproc server {
  exec steelyard-server --listen "$STEELYARD_SERVER" --data-dir "$output/store" --log-level warning
}
pid=$!
trap 'kill "$pid" 2>/dev/null && wait "$pid"; rm -r "$sockets"' EXIT
read -r _ <&"${server[0]}"

# Pauses a run, and prints all that decides its draws.
pause_and_describe() {
  steelyard runs cancel "$1" --json | tr -d ' \n' | grep -oE '"model_id":"[^"]*"|"options":\{[^}]*\}'
}

run=$(steelyard fit "$model" --detach --json "${options[@]}" | grep -oE '[0-9a-f]{16}')
if [[ -s $output/run ]]; then
  earlier=$(<"$output/run")
  asked=$(pause_and_describe "$run")
  if [[ $asked == "$(pause_and_describe "$earlier")" ]]; then
    steelyard runs delete "$run" >/dev/null
    run=$earlier
  else
    echo "Run $earlier had another model or other options, so this is a new fit." >&2
  fi
  steelyard runs resume "$run" >/dev/null
fi
echo "$run" >"$output/run"

# A fit that fails its checks exits 3, and its files are still wanted.
steelyard runs watch "$run" >/dev/null || (($? == 3))
steelyard runs get "$run" -o "$output" "${formats[@]}"
