"""Evaluations until solved, by the daily loop and from simple starts.

python -m benchmarks.learn_gain test|development FOLDER [daily|cold] [FAMILY ...]

Each new member has the twelve before it as its history, which the daily loop solved, or else cold
runs did. FOLDER keeps the journals and the runs without a policy. Empty it when `auto` changes.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import optimize

import optscout
from benchmarks.learn_families import DEVELOPMENT, TEST, member

EARLIER, NEW = 12, 10
EARLIER_BUDGET, BUDGET = 100, 150  # Per dimension. An unsolved run counts as its budget.
RESIDUALS, LIMITS, CONTEXT, PLAIN = "residuals", "limits", "value, context", "value"
COLUMNS = "cold", "median", "yesterday", "learned", "wrong", "cold, to tol", "learned, to tol"


def settings(draw):
    """A fit is also posed as a plain sum. Only the last setting withholds a telling context."""
    if draw.returns == "limits":
        return [LIMITS]
    return [RESIDUALS] * (draw.returns == "residuals") + [CONTEXT] * draw.informative + [PLAIN]


def solve(draw, setting, day, budget=BUDGET, mirrored=False, **keywords):
    problem, (lower, upper) = member(draw, day), draw.bounds.T

    def fun(x):
        if mirrored:  # Another problem: the coordinates are reflected, and shifted by one place.
            x = lower + np.roll((upper - x) / (upper - lower), 1) * (upper - lower)
        y = problem.fun(x)
        return y @ y if draw.returns == "residuals" and setting != RESIDUALS else y

    if setting == LIMITS:
        keywords |= {"objective": "cost", "limits": {"load": (None, 1)}}
    if setting != PLAIN or not draw.informative:
        keywords["context"] = problem.context
    budget *= len(lower)
    return optscout.minimize(
        fun, draw.bounds, budget, seed=day, residuals=setting == RESIDUALS, **keywords
    )


def target(draw, day):
    """From the least value that SciPy finds, starting where the member was generated."""
    problem, found = member(draw, day), []
    f, bounds = problem.fun, draw.bounds
    for x in problem.starts:
        if draw.returns == "residuals":
            found.append(2 * optimize.least_squares(f, x, bounds=bounds.T, x_scale="jac").cost)
        elif draw.returns == "limits":
            end = optimize.minimize(
                lambda u: np.log(f(np.exp(u))["cost"]), np.log(x), method="SLSQP", tol=1e-10,
                bounds=np.log(bounds),
                constraints={"type": "ineq", "fun": lambda u: -np.log(f(np.exp(u))["load"])},
            )  # fmt: skip
            assert end.success
            found.append(np.exp(end.fun))
        else:
            for _ in range(3):
                x = optimize.minimize(f, x, method="Nelder-Mead", bounds=bounds, tol=1e-6).x
            found.append(f(x))
    return min(found) + problem.tolerance * (1 if problem.absolute else min(found))


def kept(path, compute):
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def history(draw, setting, folder, days, daily=False, mirrored=False):
    """Write the journals of so many days, and return their solutions."""
    folder.mkdir(parents=True, exist_ok=True)
    keywords = {"tol": 1e-6 if draw.smooth else None, "policy": folder if daily else None}

    def solution(day):
        journal = folder / f"{day}.jsonl"
        return solve(draw, setting, day, EARLIER_BUDGET, mirrored, journal=journal, **keywords).x

    return np.array(kept(folder / "x.json", lambda: [solution(i).tolist() for i in range(days)]))


def measure(draw, setting, folder, mode):
    days, own = range(EARLIER, EARLIER + NEW), folder / setting
    solutions = history(draw, setting, own / "cold", days[-1])
    history(draw, setting, own / mode, days[-1], daily=mode == "daily")
    history(draw, setting, own / "wrong", EARLIER // 2, mirrored=True)
    targets = kept(folder / "targets.json", lambda: [target(draw, day) for day in days])

    def counts(keywords):
        return [
            solve(draw, setting, day, target=goal, **keywords(day)).nfev
            for day, goal in zip(days, targets, strict=True)
        ]

    def window(day):
        copies = Path(scratch) / str(day)
        copies.mkdir()
        for earlier in range(day - EARLIER, day):
            shutil.copy2(own / mode / f"{earlier}.jsonl", copies)
        return {"policy": copies}

    starts = {
        "cold": lambda day: {},
        "median": lambda day: {"x0": np.median(solutions[day - EARLIER : day], axis=0)},
        "yesterday": lambda day: {"x0": solutions[day - 1]},
    }
    lengths = [
        [(own / kind / f"{day - 1}.jsonl").read_text().count('{"x"') for day in days]
        for kind in ("cold", mode)
    ]
    table = [kept(own / f"{name}.json", lambda n=name: counts(starts[n])) for name in starts]
    with tempfile.TemporaryDirectory() as scratch:
        table += [counts(window), counts(lambda day: {"policy": own / "wrong"})]
    return np.array(table + lengths)


def ratio(logs):
    """The geometric mean, with a 95% interval from resampling the rows."""
    resampled = np.random.default_rng(0).choice(logs, (10_000, len(logs))).mean(axis=1)
    low, high = np.exp(np.quantile(resampled, [0.025, 0.975]))
    return f"{np.exp(np.mean(logs)):.2f} ({low:.2f} to {high:.2f})"


def main():
    half, folder, mode, *chosen = sys.argv[1:] + ["daily"] * (len(sys.argv) == 3)
    rows = {setting: [] for setting in (RESIDUALS, LIMITS, CONTEXT, PLAIN)}
    print("| Family | Kind | Setting |", " | ".join(COLUMNS), "| Gain over the better start |")
    for name, draw in {"test": TEST, "development": DEVELOPMENT}[half].items():
        for setting in settings(draw) if name in (chosen or [name]) else ():
            with np.errstate(all="ignore"):
                table = measure(draw, setting, Path(folder) / name, mode)
            logs, unsolved = np.log(table), (table >= BUDGET * len(draw.bounds)).sum(axis=1)
            rows[setting].append(means := logs.mean(axis=1))
            pairs = zip(np.exp(means), unsolved, strict=True)
            cells = " | ".join(f"{mean:.1f}" + f" ({k})" * bool(k) for mean, k in pairs)
            gain = ratio(logs[1 + means[1:3].argmin()] - logs[3])
            print(f"| {name} | {draw.kind} | {setting} | {cells} | {gain} |", flush=True)
    rows["all"] = [row for each in rows.values() for row in each]
    print("\n| Setting | Families | Cold / learned | Better start / learned | Wrong / cold |")
    for setting, found in rows.items():
        if found:
            cold, median, yesterday, learned, wrong, *_ = np.transpose(found)
            ratios = cold - learned, np.minimum(median, yesterday) - learned, wrong - cold
            print(f"| {setting} | {len(found)} |", " | ".join(map(ratio, ratios)), "|")


if __name__ == "__main__":
    main()
