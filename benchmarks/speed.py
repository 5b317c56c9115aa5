"""Time optscout and its peers on the same work, and print the ratios as a Markdown table.

    python -m benchmarks.speed [AREA ...]

An area is a module `AREA_speed.py` in this folder, whose `measure()` yields comparisons.
"""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.timing import Comparison, duration, use_one_thread


def main() -> None:
    areas = sorted(p.stem.removesuffix("_speed") for p in Path(__file__).parent.glob("*_speed.py"))
    parser = argparse.ArgumentParser(description="Compare CPU times on one thread with peers'.")
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(areas)}")
    chosen = parser.parse_args().areas or areas
    if unknown := [area for area in chosen if area not in areas]:
        parser.error(f"no area is named {unknown[0]!r}; choose from {', '.join(areas)}")

    use_one_thread()
    print("| Work | Peer | optscout | Peer's time | Speed-up | Target |")
    print("| --- | --- | ---: | ---: | ---: | ---: |", flush=True)
    for area in chosen:
        for comparison in import_module(f"benchmarks.{area}_speed").measure():
            print(_row(comparison), flush=True)


def _row(found: Comparison) -> str:
    missed = ", **missed**" if found.speed_up < found.target else ""
    cells = (
        found.work,
        found.peer,
        duration(found.ours),
        duration(found.theirs),
        f"{found.speed_up:.{0 if found.speed_up >= 10 else 1 if found.speed_up >= 1 else 2}f}×",
        f"{found.target:g}×{missed}",
    )
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
