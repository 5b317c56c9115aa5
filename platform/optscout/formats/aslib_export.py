"""A selection scenario as an ASlib folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from optscout.errors import InputError
from optscout.formats.arff_files import write_arff
from optscout.formats.aslib_description import counts_evaluations
from optscout.formats.text import write_text
from optscout.selection.episodes import PENALTY
from optscout.selection.scenario import Scenario

_STEP = "all_features"
_STATUSES = {
    "runstatus": ("ok", "timeout", "memout", "not_applicable", "crash", "other"),
    _STEP: ("ok", "timeout", "memout", "presolved", "crash", "other", "unknown"),
}
_KEYS = {"instance_id", "repetition"}


def write_scenario(scenario: Scenario, folder: Path) -> None:
    """Write a scenario that `read_scenario` reads back equal, replacing one that is there.

    All features belong to one step, which bears the whole of their cost.
    """
    folder = Path(folder)
    clashes = _KEYS & {*scenario.feature_names}
    clashes |= {scenario.measure} & {*_KEYS, "algorithm", "runstatus"}
    if clashes:
        raise InputError(f"ASlib reserves the name {min(clashes)!r}")

    def write(kind: str, frame: pd.DataFrame, nominal: str = "") -> None:
        levels = {nominal: _STATUSES[nominal]} if nominal else {}
        write_arff(folder / f"{kind}.arff", f"{kind.upper()}_{scenario.name}", frame, levels)

    keys = pd.DataFrame({"instance_id": scenario.instances, "repetition": 1})
    features = pd.DataFrame(scenario.features, columns=list(scenario.feature_names))
    write("feature_values", keys.join(features))
    write("feature_costs", keys.assign(**{_STEP: scenario.feature_costs}))
    status = np.where(features.isna().all(axis=1), "other", "ok")
    write("feature_runstatus", keys.assign(**{_STEP: status}), _STEP)
    write("algorithm_runs", _runs(scenario), "runstatus")
    if scenario.folds is None:
        (folder / "cv.arff").unlink(missing_ok=True)
    else:
        splits = [keys.assign(repetition=r, fold=row) for r, row in enumerate(scenario.folds, 1)]
        write("cv", pd.concat(splits))
    if scenario.groups is None:
        (folder / "instance_groups.arff").unlink(missing_ok=True)
    else:
        write("instance_groups", keys.assign(group=scenario.groups))
    description = yaml.safe_dump(_description(scenario), sort_keys=False, allow_unicode=True)
    write_text(folder / "description.txt", description)
    write_text(
        folder / "readme.txt",
        f"{scenario.name}: the {scenario.measure} of {len(scenario.algorithms)} algorithms on "
        f"{len(scenario.instances)} instances, exported by optscout.\n"
        "A feature is missing where it is undefined for the instance.\n"
        "Without a cutoff, a timeout is a failure to reach the target, at its imputed cost.\n",
    )


def _runs(scenario: Scenario) -> pd.DataFrame:
    row, column, repeat = at = np.nonzero(~np.isnan(scenario.runs))
    values = scenario.runs[at] * (-1.0 if scenario.maximize else 1.0)
    unsolved = np.zeros(len(row), bool) if scenario.failed is None else scenario.failed[row, column]
    if scenario.cutoff is not None:
        unsolved = values == PENALTY * scenario.cutoff
        values[unsolved] = scenario.cutoff
    return pd.DataFrame(
        {
            "instance_id": [scenario.instances[i] for i in row],
            "repetition": repeat + 1,
            "algorithm": [scenario.algorithms[j] for j in column],
            scenario.measure: values,
            "runstatus": np.where(unsolved, "timeout", "ok"),
        }
    )


def _description(scenario: Scenario) -> dict[str, object]:
    # Other tools apply PAR10 to whatever is declared a runtime, so evaluation counts are not.
    is_runtime = not counts_evaluations(scenario.measure) and (
        scenario.cutoff is not None or scenario.feature_costs.any()
    )
    names = [str(name) for name in scenario.feature_names]
    return {
        "scenario_id": scenario.name,
        "performance_measures": [scenario.measure],
        "maximize": [bool(scenario.maximize)],
        "performance_type": ["runtime" if is_runtime else "solution_quality"],
        "algorithm_cutoff_time": "?" if scenario.cutoff is None else float(scenario.cutoff),
        "algorithm_cutoff_memory": "?",
        "features_cutoff_time": "?",
        "features_cutoff_memory": "?",
        "number_of_feature_steps": 1,
        "feature_steps": {_STEP: {"provides": names}},
        "default_steps": [_STEP],
        # A scenario does not know what is deterministic, and these are the weaker claims.
        "features_deterministic": [],
        "features_stochastic": names.copy(),
        "metainfo_algorithms": {
            str(name): {"configuration": "", "deterministic": False} for name in scenario.algorithms
        },
    }
