#!/bin/sh
# Make .conda/ match environment.yml and pyproject.toml. Does nothing if it already does.
set -eu
cd -P "$(dirname "$0")/.."
prefix=$PWD/.conda
# Each record in here is written only after its step has succeeded.
records=$prefix/.made-from
tools=$PWD/.micromamba

fetch_micromamba() {
    echo "Found no micromamba, mamba or conda: fetching micromamba through py-rattler."
    rm -rf "$tools/rattler" "$tools/env"
    if python3 -m pip --version >/dev/null 2>&1; then
        pip_python=python3
    elif python3 -m venv "$tools/venv"; then
        pip_python=$tools/venv/bin/python
    else
        echo "Install micromamba, mamba or conda, or python3 with pip, and try again." >&2
        exit 1
    fi
    "$pip_python" -m pip install --quiet --target "$tools/rattler" py-rattler
    PYTHONPATH=$tools/rattler python3 scripts/fetch_micromamba.py "$tools/env"
}

find_manager() {
    for manager in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}" \
        "$tools/env/bin/micromamba"; do
        if "$manager" --version >/dev/null 2>&1; then return; fi
    done
    fetch_micromamba
}

install_dependencies() {
    find_manager
    export CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true
    if [ ! -e "$prefix" ]; then
        touch "$tools/unfinished"
        "$manager" env create --prefix "$prefix" --file environment.yml
        rm "$tools/unfinished"
    elif [ "${manager##*/}" = micromamba ]; then
        "$manager" install --prefix "$prefix" --file environment.yml
    else
        "$manager" env update --prefix "$prefix" --file environment.yml
    fi
}

install_package() {
    "$prefix/bin/python" -s -m pip install --quiet --no-build-isolation -e '.[dev]'
    # FFCx compiles forms with the gcc on PATH, and there may be none unless .conda is activated.
    site=$("$prefix/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    echo 'import os, sys; os.environ.setdefault("CC", sys.prefix + "/bin/gcc")' >"$site/compiler.pth"
}

mkdir -p "$tools"
if command -v flock >/dev/null; then
    exec 9>"$tools/lock"
    flock 9
fi

# Neither an interrupted creation nor a moved environment can be repaired.
if [ -e "$tools/unfinished" ] ||
    { [ -e "$records/prefix" ] && [ "$(cat "$records/prefix")" != "$prefix" ]; }; then
    echo "Making .conda/ afresh: it is unfinished, or was made in another folder."
    rm -rf "$prefix"
fi

if ! cmp -s environment.yml "$records/environment.yml"; then
    rm -f "$records/environment.yml" "$records/pyproject.toml"
    install_dependencies
    mkdir -p "$records"
    echo "$prefix" >"$records/prefix"
    cp environment.yml "$records"
fi

if ! cmp -s pyproject.toml "$records/pyproject.toml"; then
    install_package
    cp pyproject.toml "$records"
fi
