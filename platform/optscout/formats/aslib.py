"""A selection scenario from an ASlib folder (Bischl et al., 2016)."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from optscout.arrays import Floats, Ints
from optscout.errors import DataWarning, InputError
from optscout.formats.arff_files import read_arff
from optscout.formats.aslib_description import Description, read_description
from optscout.formats.text import some
from optscout.selection.episodes import PENALTY
from optscout.selection.scenario import FeatureStep, Scenario


def read_scenario(folder: Path) -> Scenario:
    """Read a scenario with its first measure, its feature steps and their costs.

    An unsolved runtime costs ten cutoffs. Evaluation counts and solution qualities have no such
    penalty. Repeated runs, each scored first, and repeated feature values are averaged.
    """
    folder = Path(folder)
    if not (folder / "description.txt").is_file():
        raise InputError(f"{folder} is not an ASlib scenario: a folder with a description.txt")
    description = read_description(folder / "description.txt")
    costs, repeats, crashes = _costs(folder / "algorithm_runs.arff", description)
    instances = costs.index.tolist()
    table = _features(folder / "feature_values.arff", description, instances)
    features = table if description.features is None else _provided(table, description.features)
    fees = _feature_costs(folder / "feature_costs.arff", description, instances)
    default = fees[list(description.steps)] if description.steps and fees.size else fees
    return Scenario(
        name=description.name,
        instances=tuple(instances),
        algorithms=tuple(costs.columns),
        feature_names=tuple(features.columns),
        features=features.to_numpy(dtype=float),
        costs=costs.to_numpy(dtype=float),
        maximize=description.maximize,
        measure=description.measure,
        cutoff=description.cutoff,
        feature_costs=default.sum(axis=1).to_numpy(dtype=float),
        folds=_folds(folder / "cv.arff", instances),
        groups=_groups(folder / "instance_groups.arff", instances),
        repeats=repeats,
        steps=_steps(folder / "feature_runstatus.arff", description, table, fees),
        crashes=crashes,
    )


def read_features(folder: Path) -> pd.DataFrame:
    """The features of a scenario's instances, which need not have been run."""
    return _values(_read(folder / "feature_values.arff", [], []))


def _costs(path: Path, description: Description) -> tuple[pd.DataFrame, Floats, Floats]:
    """Mean costs as instances by algorithms, in the file's order; each one's runs; its crashes."""
    runs = _read(path, ["algorithm", "runstatus"], [description.measure])
    runs["algorithm"] = _names(path, runs["algorithm"])
    recorded = runs[description.measure] * (-1 if description.maximize else 1)
    recorded = recorded.where(np.isfinite(recorded))
    status = runs["runstatus"].astype(str).str.lower()

    if description.cutoff is not None:
        worst = PENALTY * description.cutoff
        cost = recorded.mask((status != "ok") | (recorded > description.cutoff), worst)
    else:
        worst = recorded.max()
        # A solution found before a timeout is real. The effort of a failed run is no achievement.
        stands = status.isin(["ok"] if description.is_effort else ["ok", "timeout"])
        instance_worst = recorded.groupby(runs["instance_id"]).transform("max")
        flattering = ~stands & (recorded < instance_worst)
        cost = recorded.mask(flattering, instance_worst)
        if flattering.any():
            _warn(f"{path}: {flattering.sum()} failed runs count as the worst on their instance")
    if np.isnan(worst):
        raise InputError(f"{path}: no run has a value of {description.measure!r}")

    (row, instances), (column, algorithms) = (
        pd.factorize(runs[key]) for key in ("instance_id", "algorithm")
    )
    repeat = runs.groupby([row, column]).cumcount().to_numpy()
    repeats = np.full((len(instances), len(algorithms), repeat.max() + 1), np.nan)
    repeats[row, column, repeat] = cost.fillna(worst)
    unrun = np.isnan(repeats[..., 0])
    if missing := cost.isna().sum() + unrun.sum():
        _warn(f"{path}: {missing} runs are missing or have no value; each counts as {abs(worst):g}")
    repeats[unrun, 0] = worst
    crashes = np.full(repeats.shape, np.nan)
    crashes[row, column, repeat] = recorded.where(status.isin(["crash", "memout"]) & (recorded > 0))
    return pd.DataFrame(np.nanmean(repeats, axis=2), instances, algorithms), repeats, crashes


def _features(path: Path, description: Description, instances: list[str]) -> pd.DataFrame:
    rows = _read(path, [], [])
    values = _values(rows)
    if absent := [name for name in description.features or () if name not in rows]:
        _warn(f"{path} lacks the default features {some(absent)}")
    if values.columns.empty or len(absent) == len(description.features or [None]):
        raise InputError(f"{path} holds none of the default features")
    if absent := [name for name in instances if name not in values.index]:
        if len(absent) == len(instances):
            raise InputError(
                f"{path} has none of the instances that were run, such as {some(absent)}"
            )
        _warn(f"{path} has no features for {some(absent)}")
    if unrun := sorted(set(values.index) - set(instances)):
        _warn(f"{path}: no algorithm was run on {some(unrun)}, which are left out")
    return values.reindex(instances)


def _values(rows: pd.DataFrame) -> pd.DataFrame:
    values = rows.drop(columns="repetition", errors="ignore").set_index("instance_id")
    if values.columns.empty:
        return values
    # A categorical feature becomes one indicator for each of its values.
    values = pd.get_dummies(values, prefix_sep="=", dtype=float)
    return values.where(np.isfinite(values)).groupby(level=0, sort=False).mean()


def _provided(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return table[[c for c in table.columns if c in names or c.partition("=")[0] in names]]


def _feature_costs(path: Path, description: Description, instances: list[str]) -> pd.DataFrame:
    """A column for each step whose cost is known."""
    # Seconds cannot be added to an accuracy.
    if not description.is_effort or not path.exists():
        return pd.DataFrame(index=instances)
    costs = _read(path, [], description.steps).set_index("instance_id")
    if absent := [name for name in instances if name not in costs.index]:
        _warn(f"{path} has no feature costs for {some(absent)}")
    costs = costs.select_dtypes("number").drop(columns="repetition")
    # A step that never ran has no recorded cost.
    return costs.groupby(level=0).mean().reindex(instances).fillna(0.0)


def _steps(
    path: Path, description: Description, table: pd.DataFrame, fees: pd.DataFrame
) -> tuple[FeatureStep, ...]:
    """The default steps, and any other whose cost is known."""
    presolved = pd.DataFrame(index=table.index)
    if description.cutoff is not None and path.exists():
        status = _read(path, [], []).set_index("instance_id").astype(str).map(str.lower)
        presolved = status.eq("presolved").groupby(level=0).all()
    known, steps = {*description.steps, *fees.columns}, []
    for name, (needs, provides) in description.declared.items():
        if known.issuperset([name, *needs]):
            own = _provided(table, provides)
            fee = fees.reindex(columns=[name], fill_value=0.0)[name].to_numpy(dtype=float)
            solves = presolved.reindex(table.index, columns=[name], fill_value=False)[name]
            about = name, needs, name in description.steps, tuple(own.columns)
            steps.append(FeatureStep(*about, own.to_numpy(dtype=float), fee, solves.to_numpy(bool)))
    return tuple(steps)


def _folds(path: Path, instances: list[str]) -> Ints | None:
    if not path.exists():
        return None
    rows = _read(path, [], ["repetition", "fold"])
    folds = rows.pivot(index="repetition", columns="instance_id", values="fold")
    folds = folds.reindex(columns=instances)
    if absent := folds.columns[folds.isna().any()].tolist():
        raise InputError(f"{path} gives no fold to {some(absent)}; mend it, or delete the file")
    return folds.to_numpy(dtype=np.int64)


def _groups(path: Path, instances: list[str]) -> tuple[str, ...] | None:
    """This file is our own addition to the format."""
    if not path.exists():
        return None
    rows = _read(path, ["group"], [])
    group_of = dict(zip(rows["instance_id"], _names(path, rows["group"]), strict=True))
    if len(group_of) < len(rows) or not group_of.keys() >= {*instances}:
        raise InputError(f"{path} must give every instance one group; mend it, or delete the file")
    return tuple(group_of[name] for name in instances)


def _read(path: Path, texts: Sequence[str], numbers: Sequence[str]) -> pd.DataFrame:
    """Read one of the files, whose rows are keyed by instance, repetition and perhaps algorithm."""
    frame = read_arff(path, ["instance_id", "repetition", *texts, *numbers])
    frame["instance_id"] = _names(path, frame["instance_id"])
    for name in numbers:
        if frame[name].dtype != float:
            try:
                frame[name] = frame[name].astype(float)
            except ValueError as error:
                raise InputError(f"{path}: attribute {name!r} must be numeric: {error}") from error
    key = [name for name in ("instance_id", "repetition", *texts) if name != "runstatus"]
    frame = frame.drop_duplicates()
    for clash in frame.loc[frame.duplicated(key), key].head(1).to_dict("records"):
        raise InputError(f"{path} has two different rows for {clash}")
    return frame


def _names(path: Path, column: "pd.Series[str]") -> list[str]:
    if column.isna().any():
        raise InputError(f"{path}: data row {column.isna().argmax() + 1} has no {column.name}")
    return [name if isinstance(name, str) else f"{name:.15g}" for name in column]


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)
