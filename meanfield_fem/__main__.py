"""`python -m meanfield_fem` is the `meanfield-fem` command."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
