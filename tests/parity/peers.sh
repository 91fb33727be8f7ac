#!/usr/bin/env bash
# usage: peers.sh [MORE_REQUIREMENTS]
# Installs TorchRec and the other pinned packages outside the tree, if need be, and prints their Python's path.
set -euo pipefail

requirements=$(dirname "$0")/requirements.txt
peers=${XDG_CACHE_HOME:-$HOME/.cache}/kjt/peers

install() {
    "$peers/bin/python" -m pip install --quiet --disable-pip-version-check --no-warn-conflicts --no-compile "$@"
}

# The copy of the list is made last, so an install that was cut short is taken up again.
if ! cmp -s "$requirements" "$peers/requirements.txt"; then
    echo "Installing PyTorch and TorchRec into $peers (about 5 GB)"
    [[ -x $peers/bin/pip ]] || /usr/bin/python3 -m venv "$peers"
    install --requirement <(grep -v '^torchrec==' "$requirements")
    install --constraint "$requirements" --no-deps torchrec
    cp "$requirements" "$peers/requirements.txt"
fi >&2
if (($#)) && ! cmp -s "$1" "$peers/more-requirements.txt"; then
    install --constraint "$requirements" --requirement "$1"
    cp "$1" "$peers/more-requirements.txt"
fi >&2
echo "$peers/bin/python"
