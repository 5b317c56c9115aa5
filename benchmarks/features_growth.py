"""How each feature group's CPU time grows from 5,000 points to 50,000, and the memory it takes.

python -m benchmarks.features_growth
"""

import math
import resource
import sys
from functools import partial

from benchmarks.timing import cpu_seconds, duration, use_one_thread

SMALL, LARGE = 5000, 50_000


def main() -> None:
    use_one_thread()
    from benchmarks.features_peers import BOX, rastrigin, sample
    from optscout import compute_features
    from optscout.features.catalog import CHEAP, GROUPS

    compute = partial(compute_features, fun=rastrigin(), bounds=BOX)
    print(f"| Group | n = {SMALL:,} | n = {LARGE:,} | Grows as |\n| --- | ---: | ---: | ---: |")
    for name, groups in {**{group: group for group in GROUPS}, "all cheap": CHEAP}.items():
        small, large = (
            cpu_seconds(partial(compute, *sample(n), groups=groups), repeats)
            for n, repeats in ((SMALL, 3), (LARGE, 1))
        )
        power = math.log(large / small, LARGE / SMALL)
        print(f"| {name} | {duration(small)} | {duration(large)} | n^{power:z.1f} |", flush=True)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"\nPeak resident memory of the whole process: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
