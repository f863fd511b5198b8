"""Kill a forward solve twenty times at random, each time resuming on another number of ranks.

python benchmarks/killed.py [KILLS] [MOST_RANKS]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import kills

RTOL = 1e-6


def main(count=20, most_ranks=3):
    rng, ranks = np.random.default_rng(), 1
    with TemporaryDirectory() as name:
        folder = Path(name)
        (case := folder / "case.toml").write_text(kills.CASE.format(end=count))
        whole, killed = folder / "whole", folder / "killed"
        status, log = kills.finish(kills.start(["forward", case, "--out", whole], 1))
        assert status == 0, log
        arguments, saved = ["forward", case, "--out", killed], killed / "checkpoint-forward"
        for k in range(count):
            ranks = rng.choice([n for n in range(1, most_ranks + 1) if n != ranks])
            kills.kill_at_random(kills.start(arguments, ranks), saved / "checkpoint.h5", rng)
            torn = ", in the middle of a write" * any(saved.glob(".*.part"))
            print(f"Kill {k + 1}: on {ranks} rank(s){torn}", flush=True)
        status, log = kills.finish(kills.start(arguments, 2 if ranks == 1 else 1))
        assert status == 0, log
        gap = kills.difference(whole, killed)
    print(f"{log}Largest difference: {gap:.1e} of the peak, where rtol is {RTOL:g}.")
    return int(gap > RTOL)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
