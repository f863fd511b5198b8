"""Reading a million rows, all the way to the data object, against a bare `pandas.read_csv`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from _timing import best

import meanfield_fem as mf

random = np.random.default_rng(0)
slow, fast = np.divmod(np.arange(10**6), 1000)
first, second = random.random((2, 10**6))
TABLES = {
    "density": {"t": slow / 1000, "x": np.linspace(-10, 10, 1000)[fast], "u": first},
    "tracks": {"id": fast, "t": slow / 1000, "x": first, "y": second},
}

with TemporaryDirectory() as folder:
    path = Path(folder, "table.csv")
    for name, columns in TABLES.items():
        for digits in 6, 17:
            pd.DataFrame(columns).to_csv(path, index=False, float_format=f"%.{digits}g")
            bare, ours = best(lambda: pd.read_csv(path))[1], best(lambda: mf.read(path))[1]
            print(f"{name}, {digits} digits: {ours:.3f} s, {ours / bare:.2f} × pandas")
