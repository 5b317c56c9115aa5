"""Engineering designs with categories, listed sizes, limits and regions where the solver fails.

The models are textbook formulas in SI units. Each returns a cost, then for every limit the share of
it that is used, or None where it fails. Half are for training, and half are a test.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from optscout.arrays import Floats
from optscout.core.space import Space
from optscout.problems import own
from optscout.problems.problem import Box, Problem

Outcome: TypeAlias = tuple[Any, ...] | None

# Density, Young's modulus, allowed stress, and price per kilogram.
_SOLIDS = {
    "steel": (7850, 210e9, 235e6, 1.0),
    "alloy": (7850, 205e9, 620e6, 3.2),
    "aluminium": (2700, 70e9, 160e6, 3.5),
    "titanium": (4430, 114e9, 550e6, 24.0),
    "glass-fibre": (1900, 28e9, 190e6, 7.0),
}


@dataclass(frozen=True)
class Design:
    """`parameters` are as `minimize` takes them, and `best` is the best known point."""

    model: Callable[..., Outcome]
    split: str
    parameters: Mapping[str, Any]
    best: tuple[Any, ...]

    @cached_property
    def space(self) -> Space:
        return Space.named(self.parameters)

    @property
    def best_point(self) -> dict[str, Any]:
        return dict(zip(self.parameters, self.best, strict=True))

    @property
    def box(self) -> Box:
        space = self.space
        return Box(space.lower, space.upper, hard=True, whole=space.whole, space=space)


def problem(name: str) -> Problem:
    """Its value is a multiple of the best known, and targets are shares above that."""
    design = DESIGNS[name]
    least = (design.model(**design.best_point) or (math.nan,))[0]

    def evaluate(x: Floats) -> tuple[float, Floats]:
        cost, *used = design.model(**design.space.shown(x)) or (math.nan, math.nan)
        return cost / least, np.subtract(used, 1.0)

    return replace(own.problem(evaluate, own.CONSTRAINTS, design.box), optimum=1.0, start_value=2.0)


def whole(low: int, high: int) -> dict[str, Any]:
    return {"bounds": (low, high), "integer": True}


def listed(*values: float) -> dict[str, Any]:
    return {"values": values}


def one_of(*choices: str) -> dict[str, Any]:
    return {"choices": choices}


def _beam(material: str, wall: float, width: float, height: float, taper: float) -> Outcome:
    """The mass of a hollow cantilever. A wall that is too slender buckles."""
    (density, modulus, allowed, _), wall = _SOLIDS[material], wall / 1000
    if max(width, height) / wall > 2.2 * math.sqrt(modulus / allowed) or width < 4 * wall:
        return None
    arms = np.linspace(0.1, 1.9, 10)
    heights = np.maximum(height * (taper + (1 - taper) * arms / 2), 3 * wall)
    inertias = (width * heights**3 - (width - 2 * wall) * (heights - 2 * wall) ** 3) / 12
    mass = density * 0.2 * (2 * wall * (width + heights - 2 * wall)).sum()
    stress = (25e3 * (arms + 0.1) * heights / 2 / inertias).max()
    return mass, stress / allowed, 25e3 * 0.2 * (arms**2 / inertias).sum() / modulus / 0.012


def _heat_sink(
    metal: str, fan: str, fins: int, fin: float, height: float, length: float, base: float
) -> Outcome:
    """The mass of plate fins and a fan that carry off 90 W. Fins cannot be cut too close."""
    density, conductivity = {"aluminium": (2700, 200), "copper": (8900, 390)}[metal]
    weight, head, flow = {"S": (0.02, 25, 0.006), "M": (0.05, 55, 0.014), "L": (0.12, 90, 0.03)}[
        fan
    ]
    if (gap := (0.08 - fins * fin) / (fins - 1)) < 6e-4:
        return None
    section = (fins - 1) * gap * height
    speed = head / (2.2e-4 * length / gap**2 + 3 + head * section / flow)
    graetz = speed * gap**2 / (1.6e-5 * length)
    film = 0.026 / gap * ((0.35 * graetz) ** -3 + (0.59 * graetz**0.5 + 1.5) ** -3) ** (-1 / 3)
    reach = height * math.sqrt(2 * film / (conductivity * fin))
    resistance = 1 / (film * 2 * fins * height * length * math.tanh(reach) / reach)
    resistance += (0.1 + length) / (conductivity * base)
    return weight + density * length * (0.08 * base + fins * fin * height), 90 * resistance / 55


def _spring(material: str, wire: float, coils: int, diameter: float) -> Outcome:
    """The price of a coil spring for 1.2 kN. It cannot be wound too tightly or too loosely."""
    (density, modulus, allowed, price), wire = _SOLIDS[material], wire / 1000
    if not 3.5 < (index := diameter / wire) < 18:
        return None
    wahl = (4 * index - 1) / (4 * index - 4) + 0.615 / index
    travel = 1200 * 8 * coils * index**3 / (modulus / 2.6 * wire)
    mass = density * (coils + 2) * math.pi**2 * diameter * wire**2 / 4
    stress, free = wahl * 8 * 1200 * index / (math.pi * wire**2), travel + (coils + 2) * wire
    return mass * (price + 6), stress / allowed, 0.06 / travel, free / diameter / 4.5, free / 0.3


def _bracket(
    material: str, weld: str, leg: float, seam: float, height: float, plate: float
) -> Outcome:
    """The price of a welded bar under 27 kN. A weld that is too thick burns through."""
    (density, modulus, allowed, price), leg, plate = _SOLIDS[material], leg / 1000, plate / 1000
    if leg > 1.2 * plate:
        return None
    run = 2 * seam + 2 * height * (weld == "all round")
    polar = seam * (3 * height**2 + seam**2) / 6 if weld == "sides" else (seam + height) ** 3 / 6
    twist = 27e3 * (0.35 + seam / 2) / (0.707 * leg * polar)
    shear = math.hypot(27e3 / (0.707 * leg * run) + twist * seam / 2, twist * height / 2)
    cost = density * price * (plate * height * (0.35 + seam) + 25 * run * leg**2 / 2)
    bending, sag = 6 * 27e3 * 0.35 / (plate * height**2), 4 * 27e3 * 0.35**3 / (plate * height**3)
    tipping = 27e3 * 0.35**2 / (0.42 * modulus * height * plate**3)
    return cost, shear / (0.45 * allowed), bending / allowed, sag / modulus / 0.002, 3 * tipping


def _exchanger(
    layout: str, bore: float, passes: int, tubes: int, length: float, baffles: float
) -> Outcome:
    """The yearly cost of a shell and tubes. No correlation holds where the flow turns turbulent."""
    packing, mixing, drag = {"square": (1.0, 0.30, 1.0), "triangular": (0.87, 0.36, 1.35)}[layout]
    bore /= 1000
    shell = 1.25 * bore * math.sqrt(4 * packing * tubes / math.pi) + 0.04
    inside, outside = (
        0.012 * passes / (tubes * math.pi * bore**2 / 4),
        0.015 / (0.2 * shell * baffles),
    )
    if 2000 < (reynolds := inside * bore / 2e-6) < 5000 or baffles > length / 2:
        return None
    nusselt, friction = (
        (4.4, 64 / reynolds) if reynolds < 2000 else (0.06 * reynolds**0.8, 0.32 / reynolds**0.25)
    )
    film = 0.6 / bore * mixing * 1.9 * (outside * bore / 1e-6) ** 0.55
    area = math.pi * bore * length * tubes
    duty = area * (24 if passes == 1 else 21) / (bore / (0.45 * nusselt) + 1 / film + 3e-4)
    lost = passes * (friction * length / bore + 2.5) * 500 * inside**2
    lost_outside = drag * 150 * outside**2 * shell / bore * length / baffles
    cost = 900 + 260 * area**0.8 + 2500 * shell**2 + 0.012 * lost + 0.015 * lost_outside
    return cost, 1.1e6 / duty, lost / 6e4, lost_outside / 5e4, length / shell / 14


def _pipeline(lining: str, head: float, **bores: float) -> Outcome:
    """The price of a pump and five pipes in a row. Too fast a flow makes the solver diverge."""
    smoothness, price = {"iron": (100, 1.0), "cement": (125, 1.15), "plastic": (150, 1.45)}[lining]
    bore, flows = np.array([*bores.values()]) / 1000, np.array([0.2, 0.15, 0.11, 0.06, 0.025])
    if (flows / (math.pi * bore**2 / 4)).max() > 4.5:
        return None
    lengths, ground = np.array([900, 1400, 700, 1600, 1100]), np.array([4, 15, 22, 12, 18])
    losses = np.cumsum(10.67 * lengths * (flows / smoothness) ** 1.852 / bore**4.87)
    cost = price * 700 * lengths @ bore**1.4 + 6000 * head
    return cost, *((ground + 20 + losses) / head)[[2, 4]], head / (70 + 30 * (lining == "iron"))


def _truss(material: str, depth: float, **areas: float) -> Outcome:
    """The mass of ten bars in two bays, in six groups. Too large a sag leaves the linear model."""
    density, modulus, allowed, _ = _SOLIDS[material]
    nodes = np.array([[6, depth], [6, 0], [3, depth], [3, 0], [0, depth], [0, 0]])
    ends = np.array([[4, 2, 5, 3, 2, 0, 4, 5, 2, 3], [2, 0, 3, 1, 3, 1, 3, 2, 1, 0]])
    area = np.array([*areas.values()])[[0, 1, 2, 3, 1, 1, 4, 5, 4, 1]] * 1e-4
    lengths = np.linalg.norm(spans := nodes[ends[1]] - nodes[ends[0]], axis=1)
    signs = np.eye(6)[ends[1]] - np.eye(6)[ends[0]]
    strains = (signs[:, :4, None] * spans[:, None] / lengths[:, None, None] ** 2).reshape(10, 8)
    stiffness = modulus * strains.T * area * lengths @ strains
    moves = np.linalg.solve(stiffness, [0, 0, 0, -2e5, 0, 0, 0, -2e5])
    if (sag := np.abs(moves).max()) > 0.12:
        return None
    stresses = modulus * strains @ moves
    buckling = -stresses * lengths**2 / (12 * modulus * area)
    return density * area @ lengths, np.abs(stresses).max() / allowed, buckling.max(), sag / 0.03


def _flywheel(material: str, rpm: float, radius: float, bore: float, width: float) -> Outcome:
    """The price of a ring that stores 2 MJ. Near its shaft's resonance, no steady state exists."""
    (density, _, allowed, price), speed = _SOLIDS[material], rpm * math.pi / 30
    mass = density * math.pi * radius**2 * (1 - bore**2) * width
    if abs(speed / math.sqrt(6e7 / mass) - 1) < 0.2:
        return None
    energy = mass * radius**2 * (1 + bore**2) * speed**2 / 4
    hoop = density * (speed * radius) ** 2 * (3.3 + 0.7 * bore**2) / 4
    cost = mass * (price + 2) + 1500 * radius**2 + 0.02 * rpm + 90 / (1 - bore)
    return cost, 2e6 / energy, hoop / allowed, width / radius / 1.2, mass * speed / 2.5e5


def _inductor(
    core: str, wire: float, turns: int, side: float, window: float, gap: float
) -> Outcome:
    """The mass of a 0.4 mH choke for 12 A. A saturated core has no solution."""
    permeability, saturation, loss, density = {
        "ferrite": (2000, 0.38, 4e6, 4800),
        "powder": (60, 1.0, 2.5e7, 7000),
        "amorphous": (5000, 1.4, 5e7, 7200),
    }[core]
    path, copper = 4 * side * (1 + window), math.pi * (wire / 2000) ** 2
    fringing = 1 + gap / side * math.log(4 * side * window / gap + 1)
    flux = 4e-7 * math.pi * turns * 12 / (gap / fringing + path / permeability)
    if flux > saturation:
        return None
    length = turns * side * (4 + 2 * window)
    heat = 144 * 2e-8 * length / copper * (1 + (wire / 3) ** 2) + loss * (flux / 8) ** 2 * (
        side**2 * path
    )  # fmt: skip
    return (
        density * side**2 * path + 8900 * length * copper,
        4e-4 * 12 / (turns * flux * side**2),
        turns * copper / (0.4 * (side * window) ** 2),
        heat / (14 * side**2 * (14 + 20 * window)) / 60,
    )


def _gears(material: str, module: float, teeth: int, face: float, helix: float) -> Outcome:
    """The price of a pair for 400 N·m at 1:3.5. Too few teeth are undercut."""
    (density, modulus, allowed, price), module = _SOLIDS[material], module / 1000
    if (virtual := teeth / math.cos(helix) ** 3) < 17:
        return None
    pitch = module * teeth / math.cos(helix)
    force = 800 / pitch * (1 + math.sqrt(75 * pitch) / 8) * (1 + 0.3 * (face / pitch) ** 2)
    overlap = 1.5 + min(face * math.sin(helix) / (math.pi * module), 1.0) / 2
    bending = force / (face * module * (0.484 - 2.87 / virtual) * overlap)
    contact = math.sqrt(1.4 * modulus * force / (face * pitch * overlap))
    cost = density * 10.4 * pitch**2 * face * (price + 2) + 0.5 * teeth + 60 * helix
    return cost, 2 * bending / allowed, contact / (1.9 * allowed), 800 / pitch * helix / 2500


def _sandwich(skin: str, foam: str, top: int, bottom: int, core: float, ribs: int) -> Outcome:
    """The mass of a floor panel under 12 kPa. A core that is sheared too far collapses."""
    (density, modulus, allowed, _), span = _SOLIDS[skin], 2.4 / (ribs + 1)
    weight, rigidity, strength = {
        "light": (45, 14e6, 0.18e6),
        "dense": (110, 42e6, 0.6e6),
        "balsa": (150, 160e6, 1.1e6),
        "honeycomb": (80, 220e6, 0.4e6),
    }[foam]
    if (shear := 6e3 * span / core / strength) > 2:
        return None
    upper, lower, moment = top * 2e-4, bottom * 2e-4, 1500 * span**2
    stiffness = modulus * upper * lower / (upper + lower) * (core + (upper + lower) / 2) ** 2
    sag = 156 * span**4 / stiffness + moment / (rigidity * core)
    wrinkling = min(allowed, 0.25 * (2.6 * modulus * rigidity**2) ** (1 / 3))
    mass = density * (upper + lower) + weight * core + 0.9 * ribs
    return mass, shear, sag * 250 / span, moment / core / min(upper * wrinkling, lower * allowed)


def _drone(
    cell: str, rotors: int, blade: float, series: int, strings: int, motor: float
) -> Outcome:
    """The price of a craft that hovers with 2 kg for half an hour. Some cannot lift off."""
    weight, energy, current, price = {
        "polymer": (0.11, 17, 90, 9),
        "nickel": (0.07, 17.5, 12, 6),
        "phosphate": (0.085, 10, 45, 3.5),
    }[cell]
    cells, diameter = series * strings, blade * 0.0254
    mass = 2.4 + cells * weight + rotors * (motor + 0.9 * diameter**2 + 0.02 * rotors * diameter)
    shaft = (9.81 * mass) ** 1.5 / (0.9 * diameter * math.sqrt(rotors))
    if (load := shaft / (rotors * 2600 * motor * (0.3 / diameter) ** 0.7)) > 1:
        return None
    power = shaft / (0.9 - 0.25 * load - 0.3 / series - 0.004 * series)
    cost = cells * price + rotors * (25 + 420 * motor + 0.12 * blade**2 + 2 * series)
    return cost, power / 2 / (0.85 * cells * energy), 2 * load, 2 * power / (3.6 * cells * current)


_METALS = one_of("steel", "alloy", "aluminium", "titanium")
_PIPES = listed(100, 125, 150, 200, 250, 300, 350, 400, 450, 500, 600)
_BARS = listed(2, 3.1, 4.5, 6, 8.2, 11, 14, 18, 23, 29, 36, 45, 57, 72, 90, 115)

# fmt: off
DESIGNS = {
    "beam": Design(_beam, "training", {
        "material": one_of(*_SOLIDS), "wall": listed(2, 2.5, 3, 4, 5, 6.3, 8, 10, 12.5),
        "width": (0.03, 0.3), "height": (0.05, 0.5), "taper": (0.2, 1),
    }, ("aluminium", 8, 0.0955374210065, 0.368130403897, 0.609158299851)),
    "heat-sink": Design(_heat_sink, "training", {
        "metal": one_of("aluminium", "copper"), "fan": one_of("S", "M", "L"), "fins": whole(4, 60),
        "fin": (3e-4, 3e-3), "height": (0.01, 0.08), "length": (0.03, 0.2), "base": (1e-3, 0.012),
    }, ("aluminium", "S", 47, 0.0003, 0.0216169060661, 0.03, 0.00383935612415)),
    "spring": Design(_spring, "training", {
        "material": _METALS, "wire": listed(3.6, 4.2, 5, 5.6, 6.3, 7, 8, 9, 10, 11, 12.5, 14, 16),
        "coils": whole(3, 40), "diameter": (0.015, 0.2),
    }, ("alloy", 6.3, 12, 0.0401433699154)),
    "bracket": Design(_bracket, "training", {
        "material": _METALS, "weld": one_of("sides", "all round"), "leg": whole(3, 20),
        "seam": (0.02, 0.3), "height": (0.05, 0.3), "plate": listed(4, 5, 6, 8, 10, 12, 15, 20, 25),
    }, ("steel", "all round", 5, 0.0464462207954, 0.219726562522, 8)),
    "exchanger": Design(_exchanger, "training", {
        "layout": one_of("square", "triangular"), "bore": listed(10, 12, 16, 20, 25, 32, 38),
        "passes": listed(1, 2, 4, 6, 8), "tubes": whole(20, 800), "length": (1, 8),
        "baffles": (0.08, 1),
    }, ("triangular", 10, 4, 433, 3.15077008279, 0.419227245564)),
    "pipeline": Design(_pipeline, "training", {
        "lining": one_of("iron", "cement", "plastic"), "head": (30, 120),
        **{f"pipe{i}": _PIPES for i in range(5)},
    }, ("iron", 77.9136456808, 400, 350, 350, 300, 200)),
    "truss": Design(_truss, "test", {
        "material": _METALS, "depth": (1, 5), **{f"bar{i}": _BARS for i in range(6)},
    }, ("aluminium", 3.78769530305, 29, 14, 23, 14, 23, 29)),
    "flywheel": Design(_flywheel, "test", {
        "material": one_of(*_SOLIDS), "rpm": listed(3000, 4500, 6000, 9000, 12000, 18000, 24000),
        "radius": (0.1, 0.7), "bore": (0.1, 0.95), "width": (0.02, 0.5),
    }, ("alloy", 12000, 0.245959754302, 0.1, 0.0561355470163)),
    "inductor": Design(_inductor, "test", {
        "core": one_of("ferrite", "powder", "amorphous"), "turns": whole(8, 150),
        "wire": listed(1, 1.25, 1.4, 1.6, 1.8, 2, 2.24, 2.5, 2.8, 3.15), "side": (0.006, 0.04),
        "window": (0.6, 3), "gap": {"bounds": (1e-4, 8e-3), "log": True},
    }, ("ferrite", 41, 1.6, 0.01755241555192121, 0.8178807075321901, 0.00221222512407627)),
    "gears": Design(_gears, "test", {
        "material": _METALS, "module": listed(1.5, 2, 2.5, 3, 4, 5, 6, 8), "teeth": whole(12, 70),
        "face": (0.015, 0.15), "helix": (0, 0.6),
    }, ("alloy", 5, 17, 0.0204335582123, 0.0)),
    "sandwich": Design(_sandwich, "test", {
        "skin": one_of(*_SOLIDS), "foam": one_of("light", "dense", "balsa", "honeycomb"),
        "top": whole(1, 15), "bottom": whole(1, 15), "core": (0.005, 0.1), "ribs": whole(0, 5),
    }, ("aluminium", "light", 1, 1, 0.0434900315996, 3)),
    "drone": Design(_drone, "test", {
        "cell": one_of("polymer", "nickel", "phosphate"), "rotors": listed(4, 6, 8),
        "blade": listed(10, 12, 13, 15, 17, 18, 20, 22, 24, 28), "series": whole(3, 14),
        "strings": whole(1, 12), "motor": (0.04, 0.6),
    }, ("nickel", 4, 22, 4, 10, 0.175611045863)),
}
# fmt: on
