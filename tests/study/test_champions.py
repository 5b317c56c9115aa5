from optscout.study import champions

STUDY = """\
target = 1e-2
budget_per_dimension = 200
optimizers = ["bfgs", "ls-fminbnd", "ls-step"]

[problems]
functions = [1, 8, 9, 10]
dimensions = [2]
instances = "1-2"

[features]
points_per_dimension = 10
groups = ["ela_distr"]

[selector]
plan = false
exponents = [0]
"""


def test_only_a_selector_that_is_no_worse_becomes_the_champion(run_in_process, tmp_path):
    (study := tmp_path / "ticks.toml").write_text(STUDY)

    def tick(first, *overrides):
        portfolio = f'selector.algorithms=["{first}", "ls-fminbnd"]'
        done = run_in_process(study, tmp_path / "workspace", portfolio, *overrides)
        done.analysis.keep_selector()
        newest = champions.candidates(done.workspace, "ticks")[-1]
        return newest, champions.champion(done.workspace, "ticks")

    good, champion = tick("bfgs")
    assert champion == good
    poor, champion = tick("ls-step")  # Line searches alone fail where coordinates interact.
    assert poor.score > poor.champion_score == good.score
    assert champion == good
    grown, champion = tick("bfgs", "problems.instances=1-3")
    assert champion == grown != good
