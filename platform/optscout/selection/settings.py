"""How a selector is fitted and validated. Importing this module loads no numerical library."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias, get_args

from optscout.errors import InputError, unknown

Holdout: TypeAlias = Literal["function", "instance"]
Protocol: TypeAlias = Literal["nested", "paper"]
Solver: TypeAlias = Literal["smo", "cvxopt"]

# Raise this whenever the same data and settings would give other fits.
REVISION = 2

# The kernel matrix of this many observations takes 800 MB, and fitting holds two of that size.
MAX_OBSERVATIONS = 10_000

FOREST, SVR, PAIRWISE = "forest", "one-sided-svr", "pairwise-regression"
#: Every built-in kind of model, and the function that trains it. See `selection.picking`.
MODELS = {
    FOREST: "optscout.selection.picking:train_forest",
    SVR: "optscout.selection.svr.tuning:train",
    "random-forest": "optscout.selection.models:random_forest",
    "extra-trees": "optscout.selection.models:extra_trees",
    "classification": "optscout.selection.models:classification",
    PAIRWISE: "optscout.selection.models:pairwise",
}

DEFAULT_EXPONENTS = tuple(range(-8, 5, 2))
PAPER_EXPONENTS = tuple(range(-16, 17))

_IMPORT_PATH = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


@dataclass(frozen=True)
class Contender:
    """One of several models, under its `label`. The other fields are those of `Settings`."""

    label: str
    model: str
    model_options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    forward_selection: int | None = None


@dataclass(frozen=True)
class Settings:
    """One way to validate one selector.

    Attributes
    ----------
    holdout : {"function", "instance"}
        What the selector has not seen. Holding out instances measures only how well known
        functions are recognised.
    protocol : {"nested", "paper"}
        "nested" makes every choice on the training fold. "paper" reports the grid point that did
        best on the test folds, as Bischl et al. (2012) do, and so flatters the selector.
    model : str
        One of `MODELS`, or "package.module:Class" of a scikit-learn regressor or classifier.
    model_options : mapping
        Arguments for that class.
    solver : {"smo", "cvxopt"}
    exponents : tuple of int
        The SVR's grid: λ and σ each take 2 to these powers, from −16 to 16. Kept sorted.
    inner_folds : int
        The most folds into which tuning splits its data.
    portfolio_size : int, optional
        Let the selector pick among only this many algorithms.
    forward_selection : int, optional
        Let the model see at most this many features, which training chooses one at a time.
    models : tuple of Contender
        If there are any, training takes the best of these in place of `model`.
    """

    holdout: Holdout = "function"
    protocol: Protocol = "nested"
    model: str = SVR
    model_options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    solver: Solver = "smo"
    exponents: tuple[int, ...] = DEFAULT_EXPONENTS
    inner_folds: int = 5
    portfolio_size: int | None = None
    seed: int = 0
    forward_selection: int | None = None
    models: tuple[Contender, ...] = ()

    def __post_init__(self) -> None:
        for name, choices in (("holdout", Holdout), ("protocol", Protocol), ("solver", Solver)):
            if getattr(self, name) not in get_args(choices):
                raise InputError(unknown(name, str(getattr(self, name)), get_args(choices)))
        if self.model not in MODELS and not _IMPORT_PATH.fullmatch(self.model):
            raise InputError(
                f"model must be {', '.join(MODELS)} or an import path such as "
                f"'sklearn.ensemble:RandomForestRegressor', not {self.model!r}"
            )
        if self.model in MODELS and self.model != PAIRWISE and self.model_options:
            advice = "set its grid with exponents" if self.model == SVR else "name a class instead"
            raise InputError(f"{self.model} takes no model_options; {advice}")
        if not self.exponents or not set(self.exponents) <= set(PAPER_EXPONENTS):
            raise InputError(f"exponents must be integers from -16 to 16, not {self.exponents}")
        if self.inner_folds < 2:
            raise InputError(f"inner_folds must be at least 2, not {self.inner_folds}")
        if self.portfolio_size is not None and self.portfolio_size < 1:
            raise InputError(f"portfolio_size must be at least 1, not {self.portfolio_size}")
        if self.seed < 0:
            raise InputError(f"seed must not be negative, not {self.seed}")
        if self.forward_selection is not None and self.forward_selection < 1:
            raise InputError(f"forward_selection must be at least 1, not {self.forward_selection}")
        if self.protocol == "paper" and (self.models or self.forward_selection):
            raise InputError("several models and forward selection need the nested protocol")
        object.__setattr__(self, "exponents", tuple(sorted(set(self.exponents))))
        self.singly()  # Each is checked as it is made.

    def singly(self) -> dict[str, "Settings"]:
        """The settings for each of `models` on its own, by label."""
        fields = map(asdict, self.models)
        return {each.pop("label"): replace(self, models=(), **each) for each in fields}

    @property
    def fewest_groups(self) -> int:
        """Tuning needs two groups, each choice around it splits again, and one is held out."""
        selects = any(each.forward_selection for each in self.models or [self])
        groups = 2
        for _ in range(bool(self.models) + selects):
            groups = -(-groups * self.inner_folds // (self.inner_folds - 1))
        return groups + 1

    def to_record(self) -> dict[str, Any]:
        """Plain data, for keys. What release 0.1 lacked is left out unless it is used."""
        later = "forward_selection", "models"
        return {name: value for name, value in asdict(self).items() if value or name not in later}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        models = tuple(Contender(**each) for each in record.get("models", ()))
        fields: dict[str, Any] = record | {"models": models}
        return cls(**fields)
