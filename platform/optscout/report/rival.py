"""The selector against a perfect choice among a few named optimizers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from optscout.performance.runs import PROBLEM
from optscout.report.view import View
from optscout.report.words import charges_features, listing, number, validation_name
from optscout.selection.scoring import ratios


def against_rival(view: View) -> pd.DataFrame:
    """Compare each validation with the oracle over `Results.rival_oracle`.

    Returns
    -------
    DataFrame
        A row per validation and `selector` ("model", then "model-charged" if any), or none
        without a rival. It has the selector's and the rival's median and geometric mean, and the
        `ratio` of those means with a bootstrap interval over functions, `low` to `high`.
    """
    if view.costs is None or not view.results.rival_oracle or not view.validations:
        return pd.DataFrame()
    oracle = view.costs.relative[list(view.results.rival_oracle)].min(axis=1)
    # One row per sample, so that the rival weighs problems as the validation does.
    samples = view.results.features[PROBLEM].merge(oracle.rename("cost").reset_index())
    log_rival = np.log(samples["cost"].to_numpy())

    rows = []
    for validated in view.validations:
        settings, observed = validated.validation.settings, validated.validation.observations
        qualified = samples["suite"] + "/" + samples["function"]
        labels = (
            qualified if observed["function"].isin(qualified).all() else "f" + samples["function"]
        )
        theirs = pd.Series(log_rival).groupby(labels.to_numpy()).mean().map(np.exp)
        selectors = ["model", "model-charged"][: 1 + charges_features(validated)]
        functions = observed["function"]
        compared = ratios(
            observed[selectors],
            theirs[functions].to_numpy(),
            validated.dataset.groups,
            settings.seed,
        )
        for selector, ratio in compared.to_dict("index").items():
            rows.append(
                {
                    "validation": validation_name(validated),
                    "holdout": settings.holdout,
                    "protocol": settings.protocol,
                    "features": validated.feature_set,
                    "selector": selector,
                    "median": observed[selector].median(),
                    "geometric_mean": np.exp(np.log(observed[selector]).mean()),
                    "rival_median": samples["cost"].median(),
                    "rival_geometric_mean": np.exp(log_rival.mean()),
                    **ratio,
                }
            )
    return pd.DataFrame(rows)


def remark(view: View) -> Iterator[str]:
    """Check what Bischl et al. (2012, section 6) say of this rival, if the study repeats theirs."""
    if {name.lower() for name in view.results.rival_oracle} != {"newuoa", "bipop-cma-es"}:
        return
    table = against_rival(view)
    theirs = table[(table["holdout"] == "instance") & (table["protocol"] == "paper")]
    if theirs.empty:
        return
    findings = [
        f"{'holds' if row['median'] < row['rival_median'] else 'does not hold'} with "
        f"{row['features']} features (median {number(row['median'])} against "
        f"{number(row['rival_median'])})"
        for row in theirs.to_dict("records")
    ]
    yield (
        "Bischl et al. (2012) remark that their selector could beat this oracle. On their terms "
        "(new instances of known functions, their protocol, features free) that "
        f"{listing(findings)}."
    )
