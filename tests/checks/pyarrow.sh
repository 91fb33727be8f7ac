#!/usr/bin/env bash
# Installs the pinned pyarrow outside the tree, if need be, and prints its folder. Parquet's libraries are in it.
set -euo pipefail

pin=$(grep -o 'pyarrow==[0-9.]*' "$(dirname "$0")/../../pyproject.toml")
folder=${XDG_CACHE_HOME:-$HOME/.cache}/kjt/${pin/==/-}
mkdir -p "$folder"
exec 9>"$folder/lock"
flock 9

# The mark is made last, so an install that was cut short is done again.
if [[ ! -f $folder/installed ]]; then
    echo "Installing $pin into $folder, for Parquet"
    /usr/bin/python3 -m venv "$folder/pip"
    "$folder/pip/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-deps --only-binary :all: \
        --upgrade --target "$folder/packages" "$pin"
    touch "$folder/installed"
fi >&2
echo "$folder/packages/pyarrow"
