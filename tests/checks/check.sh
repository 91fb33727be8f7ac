#!/usr/bin/env bash
# The steps of ./run check. All of them run even if one fails, and the last line names those that did.
set -uo pipefail
cd "$(dirname "$0")/../.." || exit

# The slow steps do not touch the release build, so CI runs its tests beside them.
quick_steps=(format scripts gcc rooms abi tidy_cpp package)
slow_steps=(core_only sanitizers threads neon tidy)
all_steps=("${quick_steps[@]}" "${slow_steps[@]}")
out=$PWD/build-checks
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kjt

sources() {
    find docs include src tests -type f -name "$1" | sort
}

# configure NAME OPTION...
configure() {
    [[ -f $out/$1/build.ninja ]] || meson setup "$out/$1" -Dwerror=true -Dtests=enabled "${@:2}"
}

configure_clang() {
    CC=clang configure clang -Dio=enabled -Dopenmp=enabled -Db_sanitize=address,undefined -Db_lundef=false \
        -Ddebug=false -Dc_args=-g1 -Doptimization=1 -Dfuzzers=true -Dpython=enabled -Dmpi=enabled -Dparquet=disabled
}

configure_neon() {
    [[ -f $out/arm64/cross.ini ]] || tests/checks/arm64_sysroot.sh "$out/arm64"
    configure neon --cross-file "$out/arm64/cross.ini" -Dio=disabled -Dopenmp=disabled
}

is_arm() {
    [[ $(uname -m) == aarch64 ]]
}

step_format() {
    (sources '*.[ch]' && sources '*.cc') | xargs clang-format --dry-run --Werror
}

step_scripts() {
    sources '*.sh' | xargs shellcheck run .ci/run
    [[ -x $cache/lint/bin/pip ]] || /usr/bin/python3 -m venv "$cache/lint"
    "$cache/lint/bin/pip" install --quiet --disable-pip-version-check -r tests/checks/requirements.txt
    "$cache/lint/bin/ruff" check
    "$cache/lint/bin/ruff" format --check
    "$cache/lint/bin/mypy"
}

step_gcc() {
    CC=gcc configure gcc -Dio=enabled -Dopenmp=enabled -Dprogram=enabled -Dpython=enabled -Dmpi=enabled \
        -Dparquet=enabled -Dpyarrow="$(tests/checks/pyarrow.sh)"
    ninja -C "$out/gcc"
}

step_rooms() {
    step_gcc
    tests/checks/rooms.py "$out/gcc"
}

step_abi() {
    step_gcc
    tests/abi/compare.sh "$out/gcc"
    tests/checks/run_tests.py "$out/gcc" program-0.1
}

# libkjt alone, as a program that embeds it builds it. Unoptimised, since only what is left out matters.
step_core_only() {
    CC=gcc configure core_only -Dio=disabled -Doptimization=0 -Ddefault_library=shared
    ninja -C "$out/core_only"
    tests/checks/run_tests.py "$out/core_only"
}

# sanitize GREP_OPTION: with -v all suites but those that Python drives, and with -e only those.
sanitize() {
    local suites
    configure_clang
    ninja -C "$out/clang"
    mapfile -t suites < <(meson test -C "$out/clang" --no-rebuild --list | grep -xE "$1" 'python|cli|shard')
    # Tests ask for impossible amounts of memory, to see the refusal. The program's own failures exit with 1.
    # The leak check of clang 14 crashes now and then on the thread-local blocks that it has intercepted.
    ASAN_OPTIONS=allocator_may_return_null=1:detect_stack_use_after_return=1:intercept_tls_get_addr=0:exitcode=99 \
        UBSAN_OPTIONS=print_stacktrace=1:exitcode=99 tests/checks/run_tests.py "$out/clang" "${suites[@]}"
}

# Also the check for clang's warnings.
step_sanitizers() {
    sanitize -v
}

# Only on request, since it would take CI past its time.
step_sanitized_programs() {
    sanitize -e
}

# Archer tells ThreadSanitizer how OpenMP's threads synchronise, so this checks ours as well as the caller's. Debian
# keeps it where OpenMP does not look.
step_threads() {
    CC=clang configure threads -Dio=enabled -Dopenmp=enabled -Db_sanitize=thread -Db_lundef=false \
        -Ddebug=false -Dc_args=-g1 -Doptimization=0
    TSAN_OPTIONS=ignore_noninstrumented_modules=1 OMP_WAIT_POLICY=passive \
        OMP_TOOL_LIBRARIES=$(llvm-config --libdir)/libarcher.so \
        tests/checks/run_tests.py "$out/threads" threads soak example-live_updates example-swap_models example-serve_ranker
}

# Only on request. It counts what the C suites and the program's reach, on this machine's instruction sets.
step_coverage() {
    CC=gcc configure coverage -Dio=enabled -Dopenmp=enabled -Dprogram=enabled -Dmpi=enabled -Db_coverage=true \
        -Dbuildtype=debug -Ddefault_library=static -Dc_args=-fprofile-update=atomic
    find "$out/coverage" -name '*.gcda' -delete
    tests/checks/run_tests.py "$out/coverage" core text kernels jagged arrow embedding train files spec rows model memory \
        threads delta soak rank ranker cli plan shard-3
    gcovr --root . --filter src/ --json "$out/coverage/lines.json" "$out/coverage/src"
    local library status=0
    for library in 'libkjt (core|text|kernels|jagged|arrow|embedding|train)' 'libkjt-io (files|spec|rows|model)' \
        'libkjt-rank rank' 'libkjt-mpi shard'; do
        gcovr --root . --add-tracefile "$out/coverage/lines.json" --filter "src/${library#* }/" \
            --fail-under-line 90 --txt "$out/coverage/${library% *}.txt" || status=1
        awk -v name="${library% *}" '$1 == "TOTAL" { printf "%s: %d of %d lines, %.1f%%\n", name, $3, $2, 100 * $3 / $2 }' \
            "$out/coverage/${library% *}.txt"
    done
    return $status
}

# Also the check of a build without OpenMP.
step_neon() {
    if is_arm; then
        configure neon -Dio=disabled -Dopenmp=disabled
    else
        configure_neon
    fi
    ninja -C "$out/neon"
    tests/checks/run_tests.py "$out/neon" core kernels
}

# Its count of the warnings that it hid in system headers is noise.
without_counts() {
    "$@" 2>&1 | sed '/^[0-9]* warnings\? generated\.$/d'
}

# tidy BUILD, with files on standard input.
tidy() {
    without_counts xargs -r -n 1 -P "$(nproc)" clang-tidy --quiet -p "$out/$1"
}

step_tidy_cpp() {
    step_gcc
    without_counts clang-tidy --quiet tests/bench/maps.cc -- -std=c++17
    without_counts clang-tidy --quiet -p "$out/gcc" src/rows/parquet/module.cc
}

step_tidy() {
    configure_clang
    if is_arm; then
        sources '*.c' | grep -v avx | tidy clang
    else
        configure_neon
        sources '*.c' | grep -v neon | tidy clang
        sources '*neon*.c' | tidy neon
    fi
}

step_package() {
    tests/checks/package.sh
}

case $* in
'') set -- "${all_steps[@]}" ;;
quick) set -- "${quick_steps[@]}" ;;
slow) set -- "${slow_steps[@]}" ;;
esac
failed=()
for step; do
    if [[ $(type -t "step_$step") != function ]]; then
        echo "There is no step '$step'. The steps are: ${all_steps[*]}" >&2
        exit 2
    fi
    echo "== $step"
    SECONDS=0
    # Not `(...) || ...`: bash would then ignore set -e inside.
    (set -e && "step_$step")
    status=$?
    ((status == 0)) || failed+=("$step")
    echo "== $step took $SECONDS s"
done

echo "checks: $(($# - ${#failed[@]})) passed, ${#failed[@]} failed${failed[*]:+ (${failed[*]})}"
((${#failed[@]} == 0))
