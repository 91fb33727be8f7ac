#!/usr/bin/env bash
# usage: compare.sh BUILD [--record]
# Fails if the public interface of a build has lost or changed anything that released.abi and released.txt hold.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
ln -s "$here/../../include" include
read -ra flags <<<"-std=c11 -Iinclude $(pkg-config --cflags mpi-c)"
printf '#include <kjt/%s.h>\n' rank shard >interface.c

# Each public symbol with its version and library, each constant with its value, and each field with its
# place. abidiff overlooks any other change in a struct that may grow, and in the callbacks that it holds.
{
    for library in "$build"/src/{libkjt,libkjt-io,rank/libkjt-rank,shard/libkjt-mpi}.so; do
        soname=$(objdump -p "$library" | awk '$1 == "SONAME" { print $2 }')
        nm --dynamic --defined-only "$library" | awk -v soname="$soname" '$3 ~ /^kjt_/ { print $3, soname }'
    done
    gcc "${flags[@]}" -E -dM interface.c | sed -n 's/^#define \(KJT_[A-Z0-9_]* .\)/\1/p'
    gcc "${flags[@]}" -E -P interface.c | awk '
        { $1 = $1 }
        /^KJT_[A-Z0-9_]* = / || /^typedef .* kjt_[a-z_]*_fn\(/ { print }
        /^}/ { name = "" }
        name && NF { printf "%s.%02d %s\n", name, place++, $0 }
        /^typedef struct kjt_.*{/ { name = $3; place = 0 }'
} | LC_ALL=C sort >current.txt

# A pointer to each function shows abidiff its type as the headers have it, so that handles stay opaque.
sed -n 's/^\(kjt_\w*\)@.*/__typeof__(\1) *type_of_\1;/p' current.txt >>interface.c
gcc "${flags[@]}" -g -shared -fPIC -fdebug-prefix-map="$work"=. -o interface.so interface.c
abidw --no-architecture --no-corpus-path --no-comp-dir-path --no-elf-needed --no-show-locs interface.so >current.abi

status=0
if lost=$(LC_ALL=C comm -23 "$here/released.txt" current.txt | grep .); then
    printf 'Released, but now changed or gone:\n%s\n' "$lost"
    status=1
fi
abidiff --no-added-syms --no-default-suppression --suppressions "$here/growth.suppr" "$here/released.abi" current.abi ||
    status=1

if [[ ${2:-} == --record ]]; then
    cp current.txt "$here/released.txt"
    cp current.abi "$here/released.abi"
elif ((status == 0)) && ! cmp -s current.txt "$here/released.txt"; then
    echo "The interface has grown. To promise the new names too, run: $0 $1 --record"
    status=1
fi
exit $status
