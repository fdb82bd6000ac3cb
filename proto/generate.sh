#!/usr/bin/env bash
# Regenerates the stubs in p2pdml/network; with --check, fails if they are out of date.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet grpcio-tools
mkdir "$scratch/stubs"
"$scratch/venv/bin/python" -m grpc_tools.protoc -I proto \
    --python_out="$scratch/stubs" --pyi_out="$scratch/stubs" proto/p2pdml.proto
for stub in "$scratch"/stubs/*; do
    if [ "${1:-}" = --check ]; then
        # Only the descriptor is compared, as the rest changes with each release of the compiler.
        diff <(grep AddSerializedFile "$stub") \
            <(grep AddSerializedFile "p2pdml/network/$(basename "$stub")")
    else
        cp "$stub" p2pdml/network/
    fi
done
