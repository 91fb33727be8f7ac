#!/usr/bin/env bash
# usage: wheel.sh FOLDER
# Leaves a wheel there that holds every library it needs, but for glibc, libstdc++ and zlib. Prints its path.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1"
out=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# Debian keeps each library's licence with its package.
copy_licence() {
    local package
    package=$(dpkg-query --search "*/$1" | sed -n '1s/[:,].*//p')
    cp "/usr/share/doc/$package/copyright" "$libs/$package.copyright"
}

{
    "${PYTHON:-/usr/bin/python3}" -m venv tools
    PATH=$work/tools/bin:$PATH
    pip install auditwheel==6.8.2 patchelf wheel
    pip wheel --no-deps --wheel-dir plain "$root"

    # auditwheel renames what it brings in. Arrow's libraries are inside already, and OpenMP's must keep its
    # name, so that torch and kjt share one copy: two would each keep their threads spinning on the same cores.
    auditwheel repair --wheel-dir repaired --exclude 'libarrow.so.*' --exclude 'libparquet.so.*' \
        --exclude libgomp.so.1 plain/*.whl
    wheel unpack --dest unpacked repaired/*.whl
    libs=$(echo unpacked/*)/kjt.libs
    for library in "$libs"/*.so*; do
        copy_licence "$(basename "$library" | sed 's/-[0-9a-f]\{8\}\././')"
    done
    cp "$(cc -print-file-name=libgomp.so.1)" "$libs"
    copy_licence libgomp.so.1
    copy_licence xxhash.h
    [[ $(uname -m) != x86_64 ]] || copy_licence libxsmm_generator.h
    wheel pack --dest-dir "$out" unpacked/*
} >&2
echo "$out/$(basename repaired/*.whl)"
