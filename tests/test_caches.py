import os
import tempfile
from pathlib import Path

import numba

from meanfield_fem import caches


def test_numba_gets_a_private_folder_only_if_it_has_no_other(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(numba.config, "reload_config", lambda: None)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(chosen := tmp_path / "not" / "yet"))
    caches._provide()
    assert os.environ["NUMBA_CACHE_DIR"] == str(chosen)

    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.F_OK and Path(path).exists())
    caches._provide()
    (made,) = tmp_path.iterdir()
    assert os.environ["NUMBA_CACHE_DIR"] == str(made)
    assert made.stat().st_mode & 0o077 == 0
