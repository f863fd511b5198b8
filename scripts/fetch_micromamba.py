"""Install conda-forge's micromamba into the folder given, using py-rattler."""

import asyncio
import os
import sys

import rattler


async def fetch(prefix: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(fetch(sys.argv[1]))
os._exit(0)  # py-rattler can crash while the interpreter shuts down
