"""Mirrors made of thin films, as nevergrad poses them. Lengths are in nanometres."""

import math

import numpy as np

from optscout.arrays import Floats

THICKNESSES, PERMITTIVITIES = (30.0, 180.0), (2.0, 3.0)

_SUBSTRATE = math.sqrt(3)  # Its refractive index.
_BAND = np.linspace(500, 800, 50)


def bragg(x: Floats) -> float:
    """The light let through at 600 nm, given each layer's permittivity and then its thickness."""
    permittivities, thicknesses = np.split(x, 2)
    return _transmittance(np.sqrt(permittivities), thicknesses, np.array([600.0]))


def chirped(x: Floats) -> float:
    """The light let through from 500 to 800 nm by layers of two materials in turn."""
    return _transmittance(np.resize(np.sqrt(PERMITTIVITIES[::-1]), len(x)), x, _BAND)


def _transmittance(indices: Floats, thicknesses: Floats, wavelengths: Floats) -> float:
    """At normal incidence from air. Each layer transforms the admittance of what lies below it."""
    slopes = 1j * np.tan(np.outer(2 * np.pi * indices * thicknesses, 1 / wavelengths))
    admittance = np.full(len(wavelengths), _SUBSTRATE, dtype=complex)
    for n, slope in zip(indices[::-1], slopes[::-1], strict=True):
        admittance = n * (admittance - n * slope) / (n - admittance * slope)
    return float(1 - np.square(np.abs((1 - admittance) / (1 + admittance))).mean())
