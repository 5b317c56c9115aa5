"""Small problems from practice, for a study's `own_problems`. `auto-outside` gives their bounds."""

import math
from functools import cache

import numpy as np

from optscout.arrays import Floats

# Thousands of pelts bought by the Hudson's Bay Company, 1900 to 1920.
_HARES = (
    30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
    40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6, 14.6, 16.2, 24.7,
)  # fmt: skip
_LYNXES = (
    4.0, 6.1, 9.8, 35.2, 59.4, 41.7, 19.0, 13.0, 8.3, 9.1, 7.4,
    8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7, 10.1, 8.6,
)  # fmt: skip
_STEPS_A_YEAR = 8

# Fuguitt and Hawkins's measurements: minutes, then the percentage of each of five species.
_PINENE = np.array(
    [
        [1230, 88.35, 7.3, 2.3, 0.4, 1.75],
        [3060, 76.4, 15.6, 4.5, 0.7, 2.8],
        [4920, 65.1, 23.1, 5.3, 1.1, 5.8],
        [7800, 50.4, 32.9, 6.0, 1.5, 9.3],
        [10680, 37.5, 42.7, 6.0, 1.9, 12.0],
        [15030, 25.9, 49.1, 5.9, 2.2, 17.0],
        [22620, 14.0, 57.4, 5.1, 2.6, 21.0],
        [36420, 4.5, 63.1, 3.8, 2.9, 25.7],
    ]
)

# Boys in bed on each day of an outbreak at a boarding school (British Medical Journal, 1978).
_IN_BED = (3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4)
_BOYS, _STEPS_A_DAY = 763, 20


def lynx_and_hare(x: Floats) -> float:
    """The squared log error of a Lotka–Volterra model: four rates, then two initial populations.

    It is NaN where the integration overflows.
    """
    birth, predation, death, growth, hares, lynxes = x.tolist()
    u, v, h = math.log(hares), math.log(lynxes), 1 / _STEPS_A_YEAR
    error = 0.0
    try:
        for seen_hares, seen_lynxes in zip(_HARES, _LYNXES, strict=True):
            error += (u - math.log(seen_hares)) ** 2 + (v - math.log(seen_lynxes)) ** 2
            for _ in range(_STEPS_A_YEAR):  # Leapfrog steps, which keep the orbits closed.
                u += h / 2 * (birth - predation * math.exp(v))
                v += h * (growth * math.exp(u) - death)
                u += h / 2 * (birth - predation * math.exp(v))
    except OverflowError:
        return math.nan
    return error


def pinene(x: Floats) -> float:
    """The squared error of α-pinene's isomerisation kinetics, given log₁₀ of its five rates."""
    from scipy.linalg import expm

    k1, k2, k3, k4, k5 = 10.0**x
    rates = np.zeros((5, 5))
    rates[:3, 0] = -k1 - k2, k1, k2
    rates[2:, 2] = -k3 - k4, k3, k4
    rates[[2, 4], 4] = k5, -k5
    predicted = 100 * expm(_PINENE[:, 0, None, None] * rates)[:, :, 0]
    return float(np.sum((predicted - _PINENE[:, 1:]) ** 2))


def influenza(x: Floats) -> float:
    """The squared error of an epidemic model, given log₁₀ of three rates and of the first cases."""
    contact, onset, recovery, infectious = (10.0**x).tolist()
    susceptible, in_bed, h, error = _BOYS - infectious, 0.0, 1 / _STEPS_A_DAY, 0.0
    for seen in _IN_BED:
        for _ in range(_STEPS_A_DAY):
            caught = -susceptible * math.expm1(-h * contact * infectious / _BOYS)
            fell_ill = -infectious * math.expm1(-h * onset)
            susceptible -= caught
            infectious += caught - fell_ill
            in_bed += fell_ill + in_bed * math.expm1(-h * recovery)
        error += (math.sqrt(in_bed) - math.sqrt(seen)) ** 2
    return error


def pid(x: Floats) -> float:
    """The time-weighted absolute error of a step response, given log₁₀ of a PID's three gains.

    The plant has two lags and a dead time, and the actuator saturates.
    """
    proportional, integral, derivative = (10.0**x).tolist()
    h, inputs = 0.05, [0.0] * 10
    inner = output = total = cost = 0.0
    for step in range(400):
        rate, error = (inner - output) / 2, 1 - output
        total += h * error
        inputs.append(min(max(proportional * error + integral * total - derivative * rate, -2), 2))
        inner += h * (inputs[step] - inner)
        output += h * rate
        cost += step * h * abs(error) * h
    return cost


def fm_sound(x: Floats) -> float:
    """The squared error of a frequency-modulated sound: the first problem of CEC 2011."""
    t = np.linspace(0, 2 * np.pi, 101)

    def wave(a1: float, w1: float, a2: float, w2: float, a3: float, w3: float) -> Floats:
        return np.asarray(a1 * np.sin(w1 * t + a2 * np.sin(w2 * t + a3 * np.sin(w3 * t))))

    return float(np.sum((wave(*x) - wave(1.0, 5.0, -1.5, 4.8, 2.0, 4.9)) ** 2))


def antenna(x: Floats) -> float:
    """The highest side lobe, in dB, of a symmetric line of antennas, given half of their gaps."""
    places = np.cumsum(x) - x[0] / 2
    sines = np.linspace(0.2, 1, 200)
    return float(20 * np.log10(np.abs(np.cos(2 * np.pi * np.outer(sines, places)).mean(1)).max()))


def lennard_jones(x: Floats) -> float:
    """The energy of five atoms: one at the origin, one on an axis, one in a plane and two free."""
    atoms = np.zeros((5, 3))
    atoms[1, 0], atoms[2, :2], atoms[3:] = x[0], x[1:3], x[3:].reshape(2, 3)
    squares = np.sum((atoms[:, None] - atoms) ** 2, axis=2)[np.triu_indices(5, 1)]
    attraction = np.maximum(squares, 1e-12) ** -3
    return float(4 * np.sum(attraction**2 - attraction))


def svr(x: Floats) -> float:
    """The validation error of scikit-learn's SVR, given log₁₀ of C, γ and ε."""
    from sklearn.svm import SVR

    c, gamma, epsilon = 10.0**x
    return _validation_error(SVR(C=c, gamma=gamma, epsilon=epsilon), 1.0)


def kernel_ridge(x: Floats) -> float:
    """The validation error of kernel ridge regression, given log₁₀ of α and ten feature scales."""
    from sklearn.kernel_ridge import KernelRidge

    return _validation_error(KernelRidge(alpha=10.0 ** x[0], kernel="rbf"), 10.0 ** x[1:])


def gaussian_process(x: Floats) -> float:
    """scikit-learn's negative log likelihood, given log₁₀ of a variance, five scales and noise."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, WhiteKernel

    features, target = _diabetes()
    kernel = 10.0 ** x[0] * RBF(10.0 ** x[1:-1]) + WhiteKernel(10.0 ** x[-1])
    model = GaussianProcessRegressor(kernel, optimizer=None)
    model.fit(features[:100, [1, 2, 3, 6, 8]], target[:100])
    return -float(model.log_marginal_likelihood_value_)


def _validation_error(model: object, scales: Floats | float) -> float:
    """The mean squared error on the diabetes data, in percent of the target's variance."""
    features, target = _diabetes()
    features = features * scales
    fitted = model.fit(features[:150], target[:150])  # type: ignore[attr-defined]
    return float(100 * np.mean((fitted.predict(features[150:]) - target[150:]) ** 2))


@cache
def _diabetes() -> tuple[Floats, Floats]:
    from sklearn.datasets import load_diabetes
    from sklearn.preprocessing import scale

    features, target = load_diabetes(return_X_y=True)
    return scale(features), scale(target)
