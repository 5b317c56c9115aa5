"""More units than MLflow should hold one by one."""

from collections import Counter

import pandas as pd

from optscout.tracking.children import MAX_CHILDREN, MAX_GROUPS, Child, grouped

STUDY = f"""
target = 10
budget_per_dimension = 5
repetitions = {MAX_CHILDREN // 100 + 1}
optimizers = ["ls-step"]
problems = {{functions = "1, 21", dimensions = [2], instances = "1-50"}}
"""


def test_children_are_grouped_and_each_run_can_still_be_found(lab, artifacts):
    (lab.files / lab.study).write_text(STUDY)
    assert lab.run().counts["executed"] > MAX_CHILDREN
    runs = pd.DataFrame(lab.rows("runs"))
    runs["solved"] = runs["trace_values"].str[-1] - runs["optimum"] <= 10

    children = {run.data.params["function"]: run for run in lab.tracked("child")}
    assert len(lab.tracked("child")) == 2
    for function, expected in runs.groupby("function"):
        child = children[function]
        assert child.data.metrics["solved"] == expected["solved"].mean()
        assert child.data.metrics["evaluations"] == expected["evaluations"].sum()
        (table,) = artifacts.glob(f"*/{child.info.run_id}/artifacts/units.csv")
        columns = ["key", "instance", "repetition", "evaluations"]
        listed = pd.read_csv(table)[columns].sort_values("key").to_numpy()
        assert (listed == expected[columns].sort_values("key").to_numpy()).all()


def test_too_many_groups_are_merged_across_functions():
    def child(function, dimension):
        params = {
            "kind": "run",
            "optimizer": "a",
            "dimension": dimension,
            "function": str(function),
        }
        return Child(f"{function}/{dimension}", "", 0, params, {"evaluations": 1})

    groups = list(grouped(child(f, d) for f in range(MAX_GROUPS) for d in (2, 3)))
    assert Counter(group.name for group in groups) == {
        f"a {dimension}-D ({MAX_GROUPS} units)": 1 for dimension in (2, 3)
    }
    assert len({key for group in groups for key in group.members["key"]}) == 2 * MAX_GROUPS
