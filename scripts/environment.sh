#!/bin/sh
# Make .conda/ match environment.yml and pyproject.toml. Does nothing if it already does.
set -eu
cd -P "$(dirname "$0")/.."
prefix=$PWD/.conda
# Each record in here is written only after its step has succeeded.
records=$prefix/.made-from
tools=$PWD/.micromamba

# Versions of conda and mamba disagree on what an environment file means, so they only fetch
# micromamba.
fetch_micromamba() {
    for manager in mamba conda "${CONDA_EXE:-}"; do
        rm -rf "$tools/env"
        if command -v "$manager" >/dev/null && "$manager" create --yes --quiet \
            --prefix "$tools/env" --override-channels --channel conda-forge micromamba; then
            return
        fi
    done
    echo "Fetching micromamba through py-rattler."
    rm -rf "$tools/env" "$tools/rattler"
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

install_dependencies() {
    if ! micromamba=$(command -v micromamba); then
        micromamba=$tools/env/bin/micromamba
        "$micromamba" --version >/dev/null 2>&1 || fetch_micromamba
    fi
    if [ -d "$prefix/conda-meta" ]; then
        "$micromamba" install --yes --prefix "$prefix" --file environment.yml
    else
        touch "$tools/unfinished"
        "$micromamba" create --yes --prefix "$prefix" --file environment.yml
        rm "$tools/unfinished"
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
