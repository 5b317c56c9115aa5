"""Fits of differential equations to published data, with regions that are flat or that fail."""

import math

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


# Each model with the lower and upper ends of its box.
MODELS = {
    "lynx-and-hare": (lynx_and_hare, [0.1, 0.002, 0.1, 0.002, 5, 1], [2, 0.1, 2, 0.1, 80, 20]),
    "pinene": (pinene, [-7] * 5, [-2] * 5),
    "influenza": (influenza, [-1] * 4, [1, 1, 1, 1.5]),
}
