#!/bin/sh
# Installs the FinOps Foundation's FOCUS validator under .servers/focus.
# It needs Python 3.12 and an old numpy, so it gets an environment of its own.
set -eu

home="$(cd "$(dirname "$0")/../.." && pwd)/.servers/focus"
[ -e "$home/installed" ] && exit 0
rm -rf "$home"
mkdir -p "$(dirname "$home")"

# The numpy it pins has no wheels for later Pythons.
for python in python3.12 python3 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.12*/bin/python; do
    if "$python" -c 'import sys, ensurepip; sys.exit(sys.version_info[:2] != (3, 12))' 2>/dev/null; then
        "$python" -m venv "$home"
        break
    fi
done
if [ ! -x "$home/bin/python" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "The FOCUS validator needs Python 3.12. Install that or micromamba, then run $0." >&2
        exit 1
    fi
    micromamba create -y -q -p "$home" -c conda-forge python=3.12 pip
fi

# Later pyarrows need numpy 2.
"$home/bin/python" -m pip install -q --disable-pip-version-check focus-validator==2.2.1 'pyarrow<22'
touch "$home/installed"
