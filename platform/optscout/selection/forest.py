"""Trees that predict every algorithm's cost, held as plain arrays so that no pickle is needed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from optscout.arrays import Floats, Ints
from optscout.compiled import kernel

LEAF = -1
_OUTPUTS = 6


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees, each before its children.

    Attributes
    ----------
    roots : ndarray of shape (trees,)
    feature, threshold : ndarray of shape (nodes,)
        A row goes left if its feature is at most the threshold, so NaN goes right.
    children : ndarray of shape (nodes, 2)
    value : ndarray of shape (nodes, k)
        The losses, at nodes whose feature is `LEAF`.
    """

    roots: Ints
    feature: Ints
    threshold: Floats
    children: Ints
    value: Floats

    def predict_costs(self, features: Floats) -> Floats:
        """Losses of shape (m, k), up to a constant in each row."""
        return self.predict(features)[0]

    def predict(self, features: Floats, baseline: int = 0) -> tuple[Floats, Floats]:
        """The mean losses (m, k), and how much the trees differ on each one less `baseline`'s."""
        rows = np.ascontiguousarray(features, dtype=float)
        parts = (self.roots, self.feature, self.threshold, self.children, self.value)
        mean, square = (each / len(self.roots) for each in _walk(rows, *parts, baseline))
        return mean, np.sqrt(np.maximum(square - (mean - mean[:, [baseline]]) ** 2, 0))

    def to_arrays(self, prefix: str) -> dict[str, Any]:
        arrays = {prefix + each.name: getattr(self, each.name) for each in fields(self)}
        return arrays | {f"{prefix}value": self.value.astype(np.float32)}  # As they were grown.

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], prefix: str, p: int, k: int) -> Self:
        """Raises `ValueError` unless they are trees on p features with k costs."""
        roots, feature, children = (
            arrays[prefix + name].astype(np.int64) for name in ("roots", "feature", "children")
        )
        threshold, value = (arrays[prefix + name].astype(float) for name in ("threshold", "value"))
        n = len(feature)
        shapes = (roots.ndim, feature.shape, threshold.shape, children.shape, value.shape)
        if shapes != (1, (n,), (n,), (n, 2), (n, k)) or not len(roots):
            raise ValueError("its trees have the wrong shape")
        # The compiled walk checks no index, and would follow a cycle for ever.
        inner = np.flatnonzero(feature != LEAF)
        if not (
            ((roots >= 0) & (roots < n)).all()
            and ((feature >= LEAF) & (feature < p)).all()
            and ((children[inner] > inner[:, None]) & (children[inner] < n)).all()
        ):
            raise ValueError("its trees point outside themselves")
        return cls(roots, feature, threshold, children, value)


def grow(
    features: Floats, targets: Floats, losses: Floats, trees: int, least: int, seed: int
) -> Forest:
    """Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) on the features' ranks.

    Splits lower the variance of `targets` (n, m), and a leaf holds the mean `losses` (n, k) of at
    least `least` rows. Where there are many targets, each tree sees a few random combinations of
    them (Joly, Geurts and Wehenkel, 2014): a plan's training grows hundreds of forests.
    """
    ordered = np.sort(features.T)
    ranks = np.array(list(map(np.searchsorted, ordered, features.T)), dtype=np.int32)
    room = trees * (2 * (len(features) // least) + 1)
    feature, cut = np.full(room, LEAF), np.zeros(room, np.int64)
    children = np.zeros((room, 2), np.int64)
    value = np.zeros((room, losses.shape[1]), np.float32)
    rng, losses = np.random.default_rng(seed), np.ascontiguousarray(losses, np.float32)
    tries, m, roots = max(3, round(len(ranks) / 3)), targets.shape[1], [0]
    for _ in range(trees):
        seen = rng.standard_normal((_OUTPUTS, m)) @ targets.T if m > _OUTPUTS else targets.T
        seen, state = np.ascontiguousarray(seen, np.float32), int(rng.integers(1, 2**31 - 1))
        given = ranks, seen, losses, least, tries, state
        roots.append(_grow(*given, feature, cut, children, value, roots[-1]))
    n = roots.pop()
    # Each threshold lies midway between the training values on its two sides.
    above = np.array([column.searchsorted(column, "right") for column in ordered])
    above = np.take_along_axis(ordered, above.clip(max=len(features) - 1), axis=1)
    with np.errstate(invalid="ignore"):
        middles = ordered / 2 + above / 2
    middles = np.where(middles < above, middles, ordered)
    threshold = np.where(feature[:n] == LEAF, 0.0, middles[feature[:n], cut[:n]])
    return Forest(np.array(roots), feature[:n], threshold, children[:n], value[:n].astype(float))


def rules(
    features: Floats, losses: Floats, names: Sequence[str], choices: Sequence[str], depth: int = 3
) -> list[str]:
    """One small tree in words, whose every split most lowers the loss of each side's best choice.

    A split must save more than twice the standard error of its saving.
    """
    n, totals = len(losses), losses.sum(axis=0)
    best, split = totals.min(), None
    for j, column in enumerate(features.T if depth else ()):
        order = np.argsort(column, kind="stable")
        values, left = column[order], losses[order].cumsum(axis=0)
        sums = left.min(axis=1) + (totals - left).min(axis=1)
        cuts = np.flatnonzero((values[:-1] != values[1:]) & ~np.isnan(values[:-1]))
        if len(cuts) and sums[cut := cuts[sums[cuts].argmin()]] < best:
            best, split = sums[cut], (j, float(np.nanmean(values[cut : cut + 2])))
    if split is not None:
        goes_left = features[:, split[0]] <= split[1]
        sides = (goes_left, ~goes_left)
        picks = np.where(goes_left, *(losses[side].sum(axis=0).argmin() for side in sides))
        saved = losses[:, totals.argmin()] - losses[np.arange(n), picks]
        if saved.mean() > 2 * saved.std() / np.sqrt(n):
            heads = f"if {names[split[0]]} ≤ {split[1]:.3g}:", "else:"
            bodies = (rules(features[s], losses[s], names, choices, depth - 1) for s in sides)
            return [line for pair in zip(heads, bodies, strict=True) for line in _block(*pair)]
    return [choices[totals.argmin()]]


def _block(head: str, body: list[str]) -> Iterator[str]:
    yield from [f"{head} {body[0]}"] if len(body) == 1 else [head, *(f"  {b}" for b in body)]


@kernel(reorder=True)
def _grow(
    ranks: Any, targets: Any, losses: Any, least: int, tries: int, state: int,
    feature: Ints, cut: Ints, children: Ints, value: Any, root: int,
) -> int:  # fmt: skip
    """Fill the four arrays with one tree from `root` on, and return where it ends."""
    (p, n), m = ranks.shape, len(targets)
    rows, columns, spans = np.arange(n), np.arange(p), np.empty((2 * n, 2), np.int64)
    centred, column = np.empty((m, n), np.float32), np.empty(n, np.float32)
    spans[0, 0], spans[0, 1], node, nodes = 0, n, root, root + 1
    while node < nodes:
        start, stop = spans[node - root, 0], spans[node - root, 1]
        size, best, tried = stop - start, 1e-6, 0
        for o in range(m if size >= 2 * least else 0):
            mean = np.float32(0)
            for i in range(size):
                centred[o, i] = targets[o, rows[start + i]]
                mean += centred[o, i] / np.float32(size)
            for i in range(size):
                centred[o, i] -= mean
        for drawn in range(p if size >= 2 * least else 0):
            state = state * 48271 % 2147483647  # Park and Miller's generator.
            other = drawn + state % (p - drawn)
            j, columns[other] = columns[other], columns[drawn]
            columns[drawn], low, high = j, n, 0
            for i in range(size):
                column[i] = rank = ranks[j, rows[start + i]]
                low, high = min(low, rank), max(high, rank)
            if low == high:
                continue
            state = state * 48271 % 2147483647
            limit, count = np.float32(low + state % (high - low)), np.float32(0)
            for i in range(size):
                column[i] = column[i] <= limit
                count += column[i]
            if least <= count <= size - least:
                gain = 0.0
                for o in range(m):
                    left = np.float32(0)
                    for i in range(size):
                        left += column[i] * centred[o, i]
                    gain += float(left * left)
                gain *= float(size / (count * (size - count)))
                if gain > best:
                    best, feature[node], cut[node] = gain, j, int(limit)
            if (tried := tried + 1) == tries:
                break
        middle = start
        for i in range(start, stop):
            if feature[node] == LEAF:
                for j in range(value.shape[1]):
                    value[node, j] += losses[rows[i], j] / np.float32(size)
            elif ranks[feature[node], rows[i]] <= cut[node]:
                rows[i], rows[middle] = rows[middle], rows[i]
                middle += 1
        if feature[node] != LEAF:
            children[node, 0], children[node, 1] = nodes, nodes + 1
            spans[nodes - root, 0], spans[nodes - root, 1] = start, middle
            spans[nodes - root + 1, 0], spans[nodes - root + 1, 1] = middle, stop
            nodes += 2
        node += 1
    return nodes


@kernel()
def _walk(
    rows: Floats, roots: Ints, feature: Ints, threshold: Floats, children: Ints, value: Floats,
    baseline: int,
) -> tuple[Floats, Floats]:  # fmt: skip
    n, k = len(rows), value.shape[1]
    total, square = np.zeros((n, k)), np.zeros((n, k))
    for root in roots:
        for i in range(n):
            node = root
            while feature[node] != LEAF:
                node = children[node, 0 if rows[i, feature[node]] <= threshold[node] else 1]
            for j in range(k):
                total[i, j] += value[node, j]
                square[i, j] += (value[node, j] - value[node, baseline]) ** 2
    return total, square
