"""`python -m benchmark` and `depthbench`."""

import sys
from pathlib import Path


def main() -> None:
    # `python -m` puts the working directory first on the path, where a user's own `methods/` would shadow ours.
    here = Path.cwd()
    if here != Path(__file__).resolve().parents[1]:
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]

    from benchmark.cli.main import dispatch

    sys.exit(dispatch(sys.argv[1:]))


if __name__ == "__main__":
    main()
