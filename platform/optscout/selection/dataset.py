"""What a selector learns from: the features of samples, and what each algorithm costs there."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from optscout.arrays import Floats, Ints
from optscout.errors import InputError


@dataclass(frozen=True, eq=False)
class Dataset:
    """n observations, each a feature sample of one instance of one function.

    Attributes
    ----------
    features : ndarray of shape (n, p)
        NaN where a feature is undefined.
    costs : ndarray of shape (n, k)
        Positive and finite, relative to each problem's reference cost.
    charge : ndarray of shape (n,)
        Evaluations spent on the features, over the same reference cost.
    functions, instances : ndarray of shape (n,)
    families : ndarray of shape (n,), optional
        What is held out in place of functions.
    """

    features: Floats
    feature_names: tuple[str, ...]
    costs: Floats
    algorithms: tuple[str, ...]
    charge: Floats
    functions: NDArray[np.str_]
    instances: Ints
    families: NDArray[np.str_] | None = None

    def __post_init__(self) -> None:
        n = len(self.functions)
        for name, dtype, shape in (
            ("features", np.float64, (n, len(self.feature_names))),
            ("costs", np.float64, (n, len(self.algorithms))),
            ("charge", np.float64, (n,)),
            ("functions", np.str_, (n,)),
            ("instances", np.int64, (n,)),
        ):
            array = np.ascontiguousarray(getattr(self, name), dtype=dtype)
            if array.shape != shape:
                raise InputError(f"{name} must have shape {shape}, not {array.shape}")
            object.__setattr__(self, name, array)
        if not (self.features.size and self.costs.size):
            raise InputError("a selector needs observations, features and algorithms")
        if not np.all(np.isfinite(self.costs) & (self.costs > 0)):
            raise InputError("relative costs must be positive and finite; impute unsolved ones")
        if not np.all(np.isfinite(self.charge) & (self.charge >= 0)):
            raise InputError("the charge for features must be finite and not negative")

    @property
    def groups(self) -> NDArray[np.str_]:
        return self.functions if self.families is None else self.families

    def digest(self) -> str:
        """A hash of everything here, for the keys of stored fits."""
        labels = (self.feature_names, self.algorithms, self.functions.tolist())
        families = () if self.families is None else (self.families.tolist(),)
        digest = hashlib.sha256(json.dumps((*labels, *families)).encode())
        # NaN has many bit patterns, and storage need not keep them.
        features = np.where(np.isnan(self.features), np.nan, self.features)
        for array in (features, self.costs, self.charge, self.instances):
            digest.update(array.tobytes())
        return digest.hexdigest()
