#!/usr/bin/env bash
# usage: fuzz.sh PROGRAM TARGET [LIBFUZZER_ARGUMENT...]
# Runs one target from its seeds. The first folder among the arguments keeps the corpus; without one, none is kept.
set -euo pipefail
tests=$(cd "$(dirname "$0")/.." && pwd)
program=$1 target=$2

case $target in
arrow | description | sides) seeds=() ;; # any bytes will do
ranker | vocabulary) seeds=() ;; # they edit stored forms of their own making
bytes) seeds=("$tests"/jagged/stored/*.kjt) ;;
delta) seeds=("$tests"/model/stored/chain/1.delta) ;;
model) seeds=("$tests"/model/stored/*.safetensors) ;;
archive | jsonl | libffm | libsvm | rows | spec | times) seeds=("$tests/fuzz/seeds/$target"/*) ;;
*) echo "There is no target '$target'. The targets are: archive arrow bytes delta description jsonl libffm libsvm model ranker rows sides spec times vocabulary" >&2 && exit 2 ;;
esac
options=(-timeout=25 -malloc_limit_mb=512 -entropic_scale_per_exec_time=1 "-artifact_prefix=$program-$target-")
((${#seeds[@]} == 0)) || options+=("-seed_inputs=$(IFS=, && echo "${seeds[*]}")")
case $target in
delta | jsonl | model | rows | spec) options+=("-dict=$tests/fuzz/words.dict") ;;
*) options+=(-max_len=1024 -len_control=0) ;;
esac

# Idle OpenMP threads would otherwise spin.
OMP_WAIT_POLICY=passive ASAN_OPTIONS=intercept_tls_get_addr=0:quarantine_size_mb=16:malloc_context_size=8 \
    exec "$program" "--$target" "${options[@]}" "${@:3}"
