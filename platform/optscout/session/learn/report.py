"""What `learn` found, and what to expect of it, in words."""

import math
from collections import Counter

import numpy as np

from optscout.arrays import Floats
from optscout.auto.prior.file import Prior
from optscout.auto.prior.forecast import Basin, basins_of
from optscout.auto.prior.simulator import Simulator
from optscout.session.learn.sources import Solved

_OUTLYING, _FEW, _LISTED = 10.0, 3, 5  # The first is in deviations from the median.


def report(prior: Prior, problems: list[Solved]) -> str:
    n, context = len(problems), problems[-1].context
    basins = basins_of(prior, context)[0]
    table = np.array([[*each.x, each.value] for each in prior.problems])
    names = [*(prior.names or [f"x[{i}]" for i in range(len(prior.log))]), "value"]
    width, spent = max(map(len, names)), sum(each.evaluations for each in problems)
    lines = [
        f"Learned from {n} problem{'s' * (n > 1)}, with {spent:,} evaluations.",
        f"{'':{width}}{'least':>13}{'median':>13}{'greatest':>13}",
    ]
    for name, column in zip(names, table.T, strict=True):
        cells = "".join(f"{q:13.5g}" for q in np.quantile(column, [0, 0.5, 1]))
        if name in prior.choices and len(lines) <= len(prior.log) + 1:
            wins = Counter(column.astype(int).tolist()).most_common()
            cells = "  " + ", ".join(f"{prior.choices[name][i]} won {count}" for i, count in wins)
        lines.append(f"{name:{width}}{cells}")
    if len(basins) > 1:
        sizes = ", ".join(str(len(each.everyone)) for each in basins)
        lines.append(f"Basins: {len(basins)}, with {sizes} problems.")
    lines += _forecast(prior, max(basins, key=lambda each: len(each.everyone)), problems)
    if n >= _FEW and len(odd := np.flatnonzero(_outlying(table[:, -1]))):
        listed = ", ".join(problems[i].source for i in odd[:_LISTED]) + ", …" * (len(odd) > _LISTED)
        lines.append(f"Far worse than the rest, so perhaps unfinished or of another kind: {listed}")
    if skipped := prior.provenance["left_out"]:
        lines.append(f"Left out, since no evaluation worked: {', '.join(skipped)}")
    return "\n".join(lines)


def _forecast(prior: Prior, basin: Basin, problems: list[Solved]) -> list[str]:
    """The start, the model and the gain, each as leaving problems out has shown them."""
    guess, few = basin.guess, len(basin.solutions) < _FEW
    nearer = math.exp((min(map(basin.loss, basin.guesses[:2])) - basin.loss(guess)) / 2)
    lead = f", {nearer:.2g} times nearer than the median or the latest solution" * (nearer > 1.05)
    lines, shrink = [f"Start: {guess.method}{lead}."], 1.0
    if any(len(each.points) > 1 for each in basin.everyone):
        shrink = min(Simulator(prior, basin, problems[-1].context).error, 1.0)
        off = f", off by {100 * shrink:.2g}% on a problem that is left out" * (not few)
        lines.append(f"Model: the simulator{off}.")
    elif basin.curvature() is not None:
        lines.append("Model: the curvature.")
    else:
        lines.append("Model: none. The function is rough, or the runs show too little of it.")
    if few:
        return [*lines, "Gain to expect: unknown, since so few problems cannot test it."]
    error, ours = shrink * math.exp(basin.loss(guess) / 2), 1 + (shrink < 1)
    counts = []
    for each, earlier in zip(problems, prior.problems, strict=True):
        if each.cold and len(each.points) > 2 and earlier.basin == basin.problems[0].basin:
            u = prior.inward(each.points)
            counts.append(
                1 + (np.linalg.norm((u[1:] - u[0]) @ basin.metric, axis=1) <= error).argmax()
            )
    if not counts:
        return [*lines, "Gain to expect: unknown, since no journal is of a run without a policy."]
    if (theirs := np.median(counts)) <= 1.5 * ours + 1:
        return [*lines, "Gain to expect: none. Runs without a policy came as near, as soon."]
    gain = f"should come as near as runs without a policy did in {theirs:.0f}"
    return [*lines, f"Gain to expect: the {('first', 'second')[ours - 1]} evaluation {gain}."]


def _outlying(values: Floats) -> Floats:
    """The few that lie far above the others. Many would be a second kind."""
    rises = values - np.median(values)
    usual = np.quantile(np.abs(rises), 0.75, method="lower")
    return np.asarray(rises > _OUTLYING * usual + 1e-6 * np.abs(values).max())
