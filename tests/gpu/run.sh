#!/bin/bash
# Proves what can be proved of the GPU code on this machine. docs/gpu.md describes the checks.
#
#   run.sh [--quick] [CHECK...]
#
# --quick runs fewer random cases, and not the longest sums. PYTHON names an interpreter to use as it is; otherwise
# python3 serves if it has the requirements, and else they are installed in .venv-gpu.
set -euo pipefail
cd "$(dirname "$0")/../.."

examples=${DISPATCH_TEST_EXAMPLES:-30} selected=
if [[ ${1:-} == --quick ]]; then
    examples=${DISPATCH_TEST_EXAMPLES:-2} selected="not test_extreme"
    shift
fi
all=(declarations descriptors graph double kernels hardware)
for check in "$@"; do
    [[ " ${all[*]} " == *" $check "* ]] || { echo "no check is called '$check'; there are: ${all[*]}" >&2; exit 2; }
done

has_requirements() {
    "$1" - 2>/dev/null <<'END'
import cffi, cupy, hypothesis, ml_dtypes, pytest, rich, scipy, setuptools, threadpoolctl
from cuda.pathfinder import find_nvidia_header_directory as headers
assert cupy.__version__.startswith("14.2.") and all(map(headers, ("cudnn", "cublas", "cudart")))
END
}

if [[ -z ${PYTHON:-} ]]; then
    PYTHON=python3
    has_requirements python3 || PYTHON=.venv-gpu/bin/python
    if ! has_requirements "$PYTHON"; then
        python3 -m venv .venv-gpu
        "$PYTHON" -m pip install --quiet --no-compile --requirement tests/gpu/requirements.txt
    fi
fi

"$PYTHON" -c 'import dispatch' 2>/dev/null || "$PYTHON" setup.py --quiet build_ext --inplace

# A card whose driver is broken still counts, so that its check fails and is not passed over.
has_gpu() {
    compgen -G '/dev/nvidia[0-9]*' >/dev/null || "$PYTHON" -c 'import cupy, sys; sys.exit(not cupy.is_available())'
}

pytest() {
    DISPATCH_TEST_EXAMPLES=$examples "$PYTHON" -m pytest -q --tb=short -k "$selected" "$@"
}

sanitized() {
    local asan wheels
    asan=$(g++ -print-file-name=libasan.so)
    [[ -f $asan ]] || { echo "g++ has no AddressSanitizer library" >&2; return 1; }
    # Under the sanitizer's dlopen, NVIDIA's libraries no longer find their parts beside them.
    wheels=$("$PYTHON" -c 'import glob, nvidia
print(":".join(folder for root in nvidia.__path__ for folder in glob.glob(root + "/*/lib")))' 2>/dev/null) || true
    LD_PRELOAD="$asan $(g++ -print-file-name=libstdc++.so)" \
        LD_LIBRARY_PATH=$wheels${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
        ASAN_OPTIONS=detect_leaks=0:protect_shadow_gap=0 DISPATCH_TEST_SANITIZED=1 pytest --capture=sys "$@"
}

run() {
    case $1 in
    double) pytest tests/gpu/test_{double,on_cupy,features_on_cupy}.py ;;
    kernels) sanitized tests/gpu/test_{kernels,planted_faults}.py ;;
    hardware) DISPATCH_TEST_HARDWARE=1 pytest tests/gpu/test_{on_cupy,features_on_cupy,kernels,hardware}.py ;;
    *) pytest "tests/gpu/test_$1.py" ;;
    esac
}

checks=("$@")
if [[ $# == 0 ]]; then
    checks=("${all[@]}")
    has_gpu || { unset 'checks[-1]'; echo "There is no GPU here, so the hardware check does not run."; }
fi
passed=() failed=()
for check in "${checks[@]}"; do
    echo "== $check"
    if run "$check"; then passed+=("$check"); else failed+=("$check"); fi
done
for check in "${passed[@]}"; do echo "ran: $check"; done
for check in "${failed[@]}"; do echo "FAILED: $check"; done
[[ ${#failed[@]} == 0 ]]
