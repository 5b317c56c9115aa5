"""A number is read whole from a program's output, or the run fails."""

import pytest

from optscout.session.program.reading import UnreadableError, value_in

DIGITS, SIGNED, WORD = r"mass = ([\d.]+)", r"mass\s*=\s*([-+\d.eE]+)", r"mass = (\S+)"


@pytest.mark.parametrize(
    ("pattern", "text", "value"),
    [
        (None, "step 1\n 1.5D+01 \n\n", 15),
        (None, "\x1b[32m2.5\x1b[0m\r\n", 2.5),
        (None, "0.1234-103", 0.1234e-103),
        (None, "−2", -2),
        (WORD, "mass = nan\nmass = 2, and done", 2),
        (DIGITS, "mass = 9\nmass = 1.5e-03 kg", 1.5e-3),
        (DIGITS, "mass = 1.5D+03", 1500),
        (DIGITS, "mass = 0.1234-103", 0.1234e-103),
        (DIGITS, "mass = 1.5,2.5", 1.5),
        (DIGITS, "mass = 3kg", 3),
        (r"mass = (\d+)", "mass = 3.75", 3.75),
        (r"mass\D*([\d.]+)", "mass: -1.5", -1.5),
        (r"mass.*(\d+\.\d+)", "mass of 12.5", 12.5),
        (r"([\d.]+)$", "1.5e-03", 1.5e-3),
        (r"([\d.]+) kg", "-1.5 kg\n****\nINFO done", -1.5),
        (r"(\d+\.\d+)", "2.5\ndone in 3 steps\n*****", 2.5),
        (r"cost ([\d.]+)", "cost 2.5\ncost function converged", 2.5),
        (r"mass = ([\d.]+) kg", "mass = 2 kg\nmass = 4.4 lb", 2),
        (r"^(\d+),", "1,5", 1),
        (r",(\d+)$", "1,5", 5),
        (r"score: -(\d+)", "score: -7", 7),
        (r"(\d+)$", "run-12", 12),
        (r"errors: (\d+)", "errors: 12/100", 12),
        (r"^.{4}(.{4})", "1.252.503.75", 2.5),
        (r"(?i)(?:MASS|weight) ?= ?(?P<v>[(\d.]+)", "mass = 2", 2),
        (r"Final.*\n.*?= (\S+)", "Final\n\nmass = 2\nother = nan", 2),
    ],
)
def test_a_value_is_read_whole(pattern, text, value):
    assert value_in(text, None, pattern) == value


@pytest.mark.parametrize("pattern", [DIGITS, SIGNED, WORD, r"mass\D*([\d.]+)", r"= *(\d+\.\d+)"])
@pytest.mark.parametrize(
    "last",
    [
        "nan", "-nan(ind)", "NaN", "+Infinity", "-inf", "1.#INF", "1.#QNAN0", "None", "1.5e999",
        "1,5", "1,234.5", "1.234,5", "1'000", "1_000", "1.5×10^3", "1.5+2j", "0x1p3",
    ],
)  # fmt: skip
def test_a_last_value_that_is_no_plain_number_fails(pattern, last):
    with pytest.raises(UnreadableError):
        value_in(f"mass = 9.0\nmass = {last}\nall done", None, pattern)
    with pytest.raises(UnreadableError):
        value_in(f"mass = 9.0\nmass = {last}\nall done", "mass", None)


@pytest.mark.parametrize(
    ("pattern", "last"),
    [
        (DIGITS, "mass = ********"),
        (DIGITS, "mass = diverged"),
        (DIGITS, "mass = -1"),
        (WORD, "mass = "),
        (WORD, "mass =      NaN"),
        (r"mass = ([\d.]+) kg", "mass = nan"),
        (r"mass\D*([\d.]+)", "mass = nan\ntook 3 s"),
        (r"([\d.]+) kg", "nan kg"),
        (r"(-?[\d.]+)", "mass = nan"),
    ],
)
def test_an_earlier_value_never_stands_in_for_the_last(pattern, last):
    with pytest.raises(UnreadableError):
        value_in(f"mass = 9 kg\n{last}", None, pattern)


@pytest.mark.parametrize(
    "text",
    [
        "mass = 9\nmass: 2.5 kg\ntotal mass = 7\nbiomass = 8\nwing.mass = 6",
        "step=3 mass=2.5 stress=7",
        "[info] mass=2.5,stress=7",
        "{'stress': 7, 'mass': 2.5}",
        '{\n"mass": 2.5,\n"wing": {"mass": 7}\n}',
        'meshing\n{"mass": 2.5}',
        '{"mass": 9}\nmeshing\n{"mass": 2.5,\n"wing": {"mass": 7}}\n{"spar": {"mass": 6}}\ndone',
        "A title\nstep,mass\n1,9\n2,2.5\n",
        '"mass";"stress"\n2.5;7',
        "2.5\n",
    ],
)
def test_an_output_is_found_by_its_name(text):
    assert value_in(text, "mass", None) == 2.5


@pytest.mark.parametrize(
    "text", ['{"mass": null}', "step,mass\n1,2,5", "step;mass\n1;2,5", "1 2", "stress = 3"]
)
def test_a_name_without_a_clear_value_fails(text):
    with pytest.raises(UnreadableError):
        value_in(text, "mass", None)


@pytest.mark.parametrize(
    ("name", "pattern", "text"),
    [
        (None, None, "1 -2\n3\n"),
        (None, r"r = (\S+)", "r = 1\nr = -2\nr = 3"),
        ("r", None, "r = [1, -2, 3]"),
        ("r", None, '{"r": [1, -2, 3]}'),
        ("r", None, "t,r\n0,1\n1,-2\n2,3"),
    ],
)
def test_residuals_are_all_the_values(name, pattern, text):
    assert value_in(text, name, pattern, vector=True) == [1, -2, 3]
    with pytest.raises(UnreadableError):
        value_in(text.replace("-2", "NaN"), name, pattern, vector=True)
