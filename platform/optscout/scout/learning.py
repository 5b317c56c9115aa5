"""Training a scout by policy iteration on replays.

From the last turn back to the first, each state that training runs reach is played to its end once
for every optimizer that could be picked there, and a forest learns the resulting costs. So a pick is
valued with all that may follow it: a short trial of a risky optimizer is worth what it reveals.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from optscout.arrays import Bools, Floats, Ints
from optscout.scout.design import Design
from optscout.scout.episodes import Episodes
from optscout.scout.policy import Policy
from optscout.scout.replay import Chooser, Outcomes, States, cost, following, observe, play, replay
from optscout.selection.forest import Forest, grow_forest, grow_rules

_SWEEPS = 2
_TREES, _QUICK_TREES = 40, 8
_LEAF = 10
_RULE_DEPTH, _RULE_LEAF = 3, 30
_EXPLORATION = 0.2
_NO_SUCCESS = 0.3
_MODE = "ert"
_COPIES = 1


def train(episodes: Episodes, design: Design, seed: int) -> Policy:
    """Learn from `episodes` and nothing else."""
    rng = np.random.default_rng(seed)
    if design.functions:
        episodes = episodes.of(rng.permutation(np.unique(episodes.function))[: design.functions])
    episodes = episodes.with_optimizers(design.optimizers)
    policy = _best_schedule(episodes, design)
    if design.model == "schedule":
        return policy
    visited: defaultdict[int, list[States]] = defaultdict(list)
    for _ in range(1 if design.quick else _SWEEPS):
        usual = replay(episodes, policy)
        for _ in range(_COPIES):
            replay(episodes, policy, _exploring(following(episodes, policy), visited, rng))
        for turn in sorted(visited, reverse=True):
            states = States(*map(np.concatenate, zip(*visited[turn], strict=True)))
            losses = _losses(episodes, policy, turn, states, usual)
            features = observe(episodes, policy, turn, states)
            policy.forests[turn] = _fit(design, turn, features, losses, rng)
    return policy


def _best_schedule(episodes: Episodes, design: Design) -> Policy:
    """The best fixed order of turns that changing one pick, or two, can find."""
    k, turns = len(design.optimizers), len(design.starts)
    places = episodes.ranking.argsort()
    policy = Policy(design, episodes.probe_features, int(episodes.ranking[0]), [])
    preferences = np.where(np.eye(k, dtype=bool), -1.0, places)  # If a pick gives up, go by rank.
    scores: dict[tuple[int, ...], float] = {}

    def score(order: tuple[int, ...]) -> float:
        def choose(turn: int, _: States, ended: Bools) -> Ints:
            return np.asarray(np.where(ended, np.inf, preferences[order[turn]]).argmin(axis=1))

        if order not in scores:
            scores[order] = cost(episodes, replay(episodes, policy, choose))
        return scores[order]

    # A schedule that is only a scout's starting point need not be searched for so hard.
    thorough = design.model == "schedule"
    moves = [(turn,) for turn in range(turns)] + list(combinations(range(turns), 2)) * thorough
    for first in episodes.ranking[: 2 if thorough else 1].tolist():
        order, before = (first,) * turns, None
        while order != before:
            before = order
            for move in moves:
                changes = (
                    dict(zip(move, each, strict=True))
                    for each in product(range(k), repeat=len(move))
                )
                near = [tuple(new.get(i, old) for i, old in enumerate(order)) for new in changes]
                order = min([order, *near], key=score)
            if not thorough:
                break
    best = min(scores, key=scores.__getitem__)
    return replace(policy, forests=[Forest.constant(preferences[pick]) for pick in best])


def _exploring(
    choose: Chooser, visited: dict[int, list[States]], rng: np.random.Generator
) -> Chooser:
    """`choose` with some picks made at random. It notes the states that it sees."""

    def explore(turn: int, states: States, ended: Bools) -> Ints:
        if len(ended):
            visited[turn].append(states.rows(np.arange(len(ended))))
        at_random = (rng.random(ended.shape) + ended).argmin(axis=1)
        stray = rng.random(len(ended)) < _EXPLORATION
        return np.where(stray, at_random, choose(turn, states, ended))

    return explore


def _losses(
    episodes: Episodes, policy: Policy, turn: int, states: States, usual: Outcomes
) -> Floats:
    """For each state and pick, the problem's log ERT if its other episodes end as `usual`."""
    m, k = states.spent.shape
    every = states.rows(np.arange(m).repeat(k))
    choose = following(episodes, policy)
    ends = play(episodes, policy.design, choose, every, turn, np.tile(np.arange(k), m))
    problem = episodes.problem
    spent, successes = (
        (np.bincount(problem, part)[problem] - part)[every.episode] * (_MODE == "ert") + end
        for part, end in zip(usual[:2], ends[:2], strict=True)
    )
    losses = np.log(spent / np.maximum(successes, _NO_SUCCESS)).reshape(m, k)
    return np.asarray(losses - losses.mean(axis=1, keepdims=True))


def _fit(
    design: Design, turn: int, features: Floats, losses: Floats, rng: np.random.Generator
) -> Forest:
    if design.presolver and turn == 0:
        return Forest.constant(losses.mean(axis=0))
    if design.model == "rules":
        return grow_rules(features, losses, _RULE_DEPTH, _RULE_LEAF)
    if design.model == "shuffled":
        features = rng.permutation(features)
    trees = _QUICK_TREES if design.quick else _TREES
    return grow_forest(features, losses, trees, _LEAF, int(rng.integers(2**32)))
