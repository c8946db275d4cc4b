#!/usr/bin/env bash
# Installs as users do, and tests away from the sources: a wheel made from the sdist with the oldest dependencies that
# we claim, and the last commit from a git URL with the newest. NEWEST_PYTHON may name a later Python for the second,
# since the newest NumPy and SciPy may need one. Arguments go to pytest.
source "$(dirname "$0")/common.sh"
pip install --group platforms
copy_sources
"$python" -m build --outdir "$work/dist" >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }
oldest=$(sed -n 's/^dependencies = //p' pyproject.toml | tr -d '[]",' | sed 's/>=/==/g')
rm -rf dispatch csrc

check() {
    "$1" -m venv --clear "$work/user"
    python=$work/user/bin/python
    pip install $2 $test_packages
    "$python" -c "import dispatch, numpy, scipy; print(dispatch.__file__, numpy.__version__, scipy.__version__)"
    "$work/user/bin/dispatch" bench >/dev/null
    "$work/user/bin/pytest" -q --numprocesses=2 -m "not slow" tests/{ops,calling,blas,choice,dropin,patching} "${@:3}"
}

builder=$python
check "$builder" "$(echo "$work"/dist/*.whl) $oldest" "$@"
check "${NEWEST_PYTHON:-$builder}" "git+file://$root" "$@"
