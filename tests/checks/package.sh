#!/usr/bin/env bash
# Installs the Python package into a new virtual environment outside the checkout, and runs the manual's examples.
# usage: package.sh [FORM...], of checkout (the default, and unoptimised to be quick), wheel, sdist and git.
# The last two take what is committed.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

build_sdist() {
    /usr/bin/python3 -m venv builder
    builder/bin/pip install build
    builder/bin/python -m build --sdist --outdir dist "$root" >build.log 2>&1 || { cat build.log && false; }
}

# The wheel must load none of the system's libraries but those that every Linux has, and must share one OpenMP
# with torch, whichever comes first.
try_beside_torch() {
    local order torch
    torch=$("$("$root/tests/parity/peers.sh")" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    echo "$torch" >"$(echo wheel/lib/python*/site-packages)/torch.pth"
    for order in 'kjt, torch' 'torch, kjt'; do
        wheel/bin/python - <<EOF
import $order, kjt.torch as k, re
ebc = k.EmbeddingBagCollection([k.EmbeddingBagConfig(1000, 64, "a")])
batch, losses = k.KeyedJaggedTensor(["a"], torch.arange(40000) % 1000, lengths=[20] * 2000), []
optimizer = k.Optimizer(ebc, "adagrad", 0.01)
for _ in range(20):
    losses.append((ebc(batch).values() @ torch.ones(64, 64) - 1).square().mean())
    losses[-1].backward()
    optimizer.step()
assert losses[-1] < losses[0] / 10
loaded = set(re.findall(r"/\S+\.so\S*", open("/proc/self/maps").read()))
assert len([path for path in loaded if re.search("/libgomp.so", path)]) == 1, loaded
assert not [path for path in loaded if re.match(r"(/usr)?/lib/.*lib(gomp|jansson|utf8proc|zstd)", path)], loaded
EOF
    done
}

for form in "${@:-checkout}"; do
    /usr/bin/python3 -m venv "$form"
    case $form in
    checkout) source=(--config-settings=setup-args=-Doptimization=0 "$root") ;;
    wheel) source=("$("$root/src/python/wheel.sh" dist)") ;;
    sdist) build_sdist && source=(dist/*.tar.gz) ;;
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
folders = {file.parts[0] for file in importlib.metadata.files("kjt")}
assert folders - {"kjt.libs"} == {"kjt", f"kjt-{kjt.__version__}.dist-info"}
EOF
    [[ $form != wheel ]] || try_beside_torch
    echo "$form: installed and ran"
done
