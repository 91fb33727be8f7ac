#!/usr/bin/env bash
# Installs the Python package into a new virtual environment outside the checkout, and runs the manual's examples.
# usage: package.sh [FORM...], of checkout (the default, and unoptimised to be quick), wheel, sdist and git.
# The last three take what is committed.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# Leaves an sdist in dist/, with the wheel that was built from it.
build_dist() {
    [[ -d dist ]] && return
    /usr/bin/python3 -m venv builder
    builder/bin/pip install build
    builder/bin/python -m build --outdir dist "$root" >build.log 2>&1 || { cat build.log && false; }
}

for form in "${@:-checkout}"; do
    /usr/bin/python3 -m venv "$form"
    case $form in
    checkout) source=(--config-settings=setup-args=-Doptimization=0 "$root") ;;
    wheel) build_dist && source=(dist/*.whl) ;;
    sdist) build_dist && source=(dist/*.tar.gz) ;;
    git) source=("git+file://$root") ;;
    *) echo "There is no form '$form'" >&2 && exit 2 ;;
    esac
    "$form/bin/pip" install "${source[@]}"
    sed 's/^```.*//' "$root"/docs/{python,serving}.md >manual.txt
    "$form/bin/python" -m doctest manual.txt
    "$form/bin/python" - "$root/tests/rows/stored/rows.parquet" <<'EOF'
import importlib.metadata, importlib.util, sys, kjt
assert not importlib.util.find_spec("pyarrow")
(rows,) = kjt.Reader({"features": [{"name": "user.id"}]}, sys.argv[1])
assert rows.features.values().tolist() == list(range(10, 16))
assert importlib.metadata.version("kjt") == kjt.__version__
assert {file.parts[0] for file in importlib.metadata.files("kjt")} == {"kjt", f"kjt-{kjt.__version__}.dist-info"}
EOF
    echo "$form: installed and ran"
done
