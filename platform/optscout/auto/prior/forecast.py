"""Where the next solution will lie, by the method that best predicts solutions that were left out.

The regressions are Gaussian processes, whose leave-one-out errors have a closed form (Rasmussen and
Williams, 2006, section 5.4.2). A method that goes by the order is tested on the past alone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from optscout.arrays import Bools, Floats
from optscout.auto.prior.file import Earlier, Prior, logged

MEDIAN, LATEST = "the median solution", "the latest solution"
_NEAREST, _LEAST = 80, 4  # The most and the fewest problems of a regression.
_NOISES = 10.0 ** np.arange(-7.0, 3.1, 0.5)[:, None]  # Relative to the signal's variance.
_MARGIN = 1.0  # Over √n: what a method must gain on simpler ones, in logarithms of squared errors.
_EVIDENCE = 2.0  # The log-likelihood that one more number of the context must add.


@dataclass(frozen=True, eq=False)
class Guess:
    """A method's forecast (d,), and its errors (n, d) on the earlier problems."""

    method: str
    u: Floats
    errors: Floats


class Basin:
    """The problems of one basin, as seen from a new one with `context`.

    Points are in the policy's coordinates.

    Attributes
    ----------
    solutions : ndarray of shape (n, d)
    scale : ndarray of shape (d,)
        Their spread, which a short step keeps above 0.
    """

    def __init__(self, prior: Prior, number: int, context: Mapping[str, float]) -> None:
        days = np.flatnonzero([each.basin == number for each in prior.problems])
        self.everyone: list[Earlier] = [prior.problems[i] for i in days]
        self._names, table = context_table(self.everyone, context)
        self._table = np.column_stack([table, np.append(days, len(prior.problems))])
        distances = np.square((z := standard(self._table))[:-1] - z[-1]).sum(axis=1)
        kept = np.sort(distances.argsort()[:_NEAREST])
        self.problems, self._table = [self.everyone[i] for i in kept], self._table[[*kept, -1]]
        self.solutions, self.step = prior.inward([p.x for p in self.problems]), np.array(prior.step)
        self.scale = np.hypot(self.solutions.std(axis=0), self.step / (len(kept) + 2))
        self._curved = [each for each in self.everyone if each.curvature is not None]
        self._prior = prior

    @cached_property
    def guesses(self) -> list[Guess]:
        """Those of all methods, the simplest first."""
        u, n = self.solutions, len(self.solutions)
        if n == 1:
            return [Guess(LATEST, u[0], np.empty((0, u.shape[1])))]
        others = np.array([np.median(np.delete(u, i, axis=0), axis=0) for i in range(n)])
        found = [
            Guess(MEDIAN, np.median(u, axis=0), others - u),
            Guess(LATEST, u[-1], u[:-1] - u[1:]),
        ]
        if n >= _LEAST:
            found += [self._trend(), *self._regressions()]
        return found

    @cached_property
    def guess(self) -> Guess:
        best, margin = self.guesses[0], _MARGIN / len(self.solutions) ** 0.5
        for each in self.guesses[1:]:
            best = each if self.loss(each) < self.loss(best) - margin else best
        return best

    @cached_property
    def covariance(self) -> Floats:
        """That of the forecast's error. An outlier counts as a large error, and no more."""
        errors, n = self.guess.errors, len(self.solutions)
        lengths = np.linalg.norm(errors @ self.metric, axis=1) + 1e-300
        errors = errors * np.minimum(3 * np.median(lengths if n > 1 else 0) / lengths, 1)[:, None]
        covariance = errors.T @ errors / max(len(errors), 1)
        floor = covariance.diagonal() / n**3 + (self.step * max(1 / n**3, 1e-5)) ** 2
        return np.asarray(covariance + np.diag(floor))

    def loss(self, guess: Guess) -> float:
        """The mean logarithm of the squared errors, which are rises if the curvature is known."""
        squares = np.square(guess.errors[-max(len(self.solutions) - 2, 1) :] @ self.metric)
        return float(np.log(squares.sum(axis=1) + 1e-12).mean()) if len(squares) else 0.0

    def curvature(self, u: Floats | None = None) -> Floats | None:
        """The Hessian (d, d) to expect where the solution is `u`, or else a typical one."""
        if not self._curved:
            return None
        known, root, logarithms, places = self._curvatures
        mean = logarithms.mean(axis=0)
        if u is not None and len(places) >= _LEAST:
            z = (np.vstack([places, u]) - places.mean(axis=0)) / self.scale
            z[-1] *= min(1.0, 1.5 * np.linalg.norm(z[:-1], axis=1).max() / np.linalg.norm(z[-1]))
            kernel = z @ z.T / len(u)
            mean = _regress(kernel, logarithms.reshape(len(places), -1))[0].reshape(mean.shape)
        return exponential(known, root, mean)

    @cached_property
    def _curvatures(self) -> tuple[Bools, Floats, Floats, Floats]:
        known, root, logarithms, alike = logarithms_of(
            np.array([p.curvature for p in self._curved])
        )
        return known, root, logarithms, self._prior.inward([p.x for p in self._curved])[alike]

    @cached_property
    def metric(self) -> Floats:
        """Turns errors into ones of comparable cost, along the curvature's axes."""
        if (h := self.curvature()) is None:
            return np.diag(1 / self.scale)
        h, unknown = h * self.scale * self.scale[:, None], h.diagonal() == 0
        values, axes = np.linalg.eigh(h / h.diagonal().max() + np.diag(unknown) / len(h))
        return np.asarray(axes * np.sqrt(np.maximum(values, 1e-12)) / self.scale[:, None])

    def _trend(self) -> Guess:
        """A steady drift, a random walk and noise."""
        days = self._table[:, -1] - self._table[0, -1]
        kernels = (np.outer(days, days) + w * np.minimum.outer(days, days) for w in (0.1, 1, 10))
        y, back = self.solutions @ self.metric, np.linalg.inv(self.metric)
        u, errors, _ = max((_regress(k / days[-1], y, True) for k in kernels), key=lambda f: f[2])
        return Guess("the solutions' drift", u @ back, errors[1:] @ back)

    def _regressions(self) -> Iterator[Guess]:
        """On those numbers of the context that add evidence, and perhaps on the order."""
        u, names, back = self.solutions, [*self._names, "the order"], np.linalg.inv(self.metric)
        positive, middle = (u > 0).all(axis=0) & ~np.array(self._prior.log), np.median(u, axis=0)
        for powers in (False, True) if self._names else ():
            table = logged(self._table, powers & np.append((self._table[:, :-1] > 0).all(0), False))
            log, z = positive & powers, standard(table)
            y = (logged(u, log) * np.where(log, middle, 1)) @ self.metric
            chosen, best = list[int](), _regress(np.zeros((len(z), len(z))), y)
            while len(chosen) < min(len(names), len(u) - 2):
                tried = product(sorted(set(range(len(names))) - set(chosen)), (0.0, 1.0))
                fits = [(_regress(_kernel(z[:, [*chosen, i]], bent), y), i) for i, bent in tried]
                fit, i = max(fits, key=lambda pair: pair[0][2])
                if fit[2] < best[2] + _EVIDENCE:
                    break
                chosen, best = [*chosen, i], fit
            if set(chosen) - {len(names) - 1}:
                found = np.vstack([y + best[1], best[0]]) @ back / np.where(log, middle, 1)
                found = np.exp(np.clip(found, -300, 300), out=found, where=log)
                used = " and ".join(names[i] for i in chosen)
                method = f"a power law in {used}" if powers else f"a regression on {used}"
                yield Guess(method, found[-1], found[:-1] - u)


def basins_of(prior: Prior, context: Mapping[str, float]) -> tuple[list[Basin], bool]:
    """The basins, the likeliest first, and whether that choice was mostly right in the past."""
    numbers = np.array([each.basin for each in prior.problems])
    counts, table = np.bincount(numbers), standard(context_table(prior.problems, context)[1])
    rules = [np.full(len(numbers) + 1, counts.argmax()), np.append(-1, numbers)]
    for columns in (
        [*table.T[:, :, None], table] if table.size and counts.max() < len(numbers) else ()
    ):
        distances = np.square(columns[:, None] - columns[:-1]).sum(axis=2)
        rules.append(numbers[(distances + np.eye(*distances.shape) * 1e300).argmin(axis=1)])
    hits = [(rule[1:-1] == numbers[1:]).mean() if len(numbers) > 1 else 1.0 for rule in rules]
    # A new state has had little time to score, so the latest basin wins what is nearly a tie.
    hits[1] += 1.5 / len(numbers) * (np.count_nonzero(np.diff(numbers)) < np.count_nonzero(counts))
    likeliest = rules[int(np.argmax(hits))][-1]
    order = sorted(set(numbers.tolist()), key=lambda i: (i != likeliest, -counts[i]))
    return [Basin(prior, i, context) for i in order], bool(
        max(hits) >= 0.8 and counts[likeliest] > 1
    )


def context_table(
    problems: list[Earlier], context: Mapping[str, float]
) -> tuple[list[str], Floats]:
    """The names that vary, and a row for each problem and then the new one. Gaps get the mean."""
    rows = [*(each.context for each in problems), context]
    names = [k for k in sorted(context) if len({row[k] for row in rows[:-1] if k in row}) > 1]
    table = np.array([[row.get(name, np.nan) for name in names] for row in rows])
    return names, np.where(np.isnan(table), np.nanmean(table, axis=0), table)


def logarithms_of(hessians: Floats) -> tuple[Bools, Floats, Floats, Bools]:
    """Matrix logarithms, whose mean keeps a valley as flat as it is (Arsigny et al., 2007).

    They are taken in the frame of the arithmetic mean, so that units do not matter. Returns the
    commonest set of known coordinates, that frame, the logarithms, and which Hessians they are of.
    """
    masks = hessians.diagonal(axis1=1, axis2=2) > 0
    known = masks[(masks[:, None] == masks).all(axis=2).sum(axis=1).argmax()]
    blocks = hessians[alike := (masks == known).all(axis=1)][:, known][:, :, known]
    scale = np.sqrt(blocks.mean(axis=0).diagonal())
    values, axes = np.linalg.eigh(blocks.mean(axis=0) / scale / scale[:, None])
    sizes = np.sqrt(np.maximum(values, 1e-14))
    root, inverse = axes * sizes * scale[:, None], (axes / sizes).T / scale
    values, axes = np.linalg.eigh(inverse @ blocks @ inverse.T)
    logarithms = (axes * np.log(np.maximum(values, 1e-12))[:, None]) @ axes.transpose(0, 2, 1)
    return known, root, logarithms, alike


def exponential(known: Bools, root: Floats, logarithm: Floats) -> Floats:
    values, axes = np.linalg.eigh(logarithm)
    half, h = root @ axes * np.exp(values / 2), np.zeros((len(known), len(known)))
    h[np.ix_(known, known)] = half @ half.T
    return h


def standard(table: Floats) -> Floats:
    """By the earlier problems' mean and deviation. The last row is the new problem's."""
    centred = (table := table / (np.abs(table).max(axis=0) + 1e-300)) - table[:-1].mean(axis=0)
    return np.asarray(np.clip(centred / (centred[:-1].std(axis=0) + 1e-15), -1e3, 1e3))


def _kernel(z: Floats, bent: float) -> Floats:
    squares = np.square(z[:, None] - z).sum(axis=2)
    return np.asarray(z @ z.T + bent * np.exp(-squares / (8 * z.shape[1])))


def _regress(kernel: Floats, y: Floats, forward: bool = False) -> tuple[Floats, Floats, float]:
    """The last row's forecast, the errors, and the log-likelihood. Each column has its own noise.

    An error is that of leaving the row out or, if `forward`, of knowing only the rows before it.
    """
    n, mean = len(y), y.mean(axis=0)
    y, kernel = y - mean, kernel + 1e3
    values, axes = np.linalg.eigh(kernel[:-1, :-1])
    parts, variances = axes.T @ y, np.abs(values) + _NOISES
    squares = (1 / variances) @ parts**2 + 1e-20 * np.square(y).sum() + 1e-300
    misfits = (n - 1) * np.log(squares) + np.log(variances).sum(axis=1, keepdims=True)
    misfits -= np.log(_NOISES + 1e3 * n)  # The mean is free, whatever the noise.
    noise = misfits.argmin(axis=0)
    weights = axes @ (parts / variances[noise].T)
    errors = -weights / (axes**2 @ (1 / variances[noise].T))
    for j, level in enumerate(noise if forward else ()):
        root = np.linalg.cholesky(kernel[:-1, :-1] + _NOISES[level] * np.eye(n))
        errors[:, j] = -np.linalg.solve(root, y[:, j]) * root.diagonal()
    return mean + kernel[-1, :-1] @ weights, errors, float(-misfits.min(axis=0).sum() / 2)
