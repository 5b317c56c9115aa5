"""What the light wheel answers when it is asked for more than it has the packages for."""

from importlib.metadata import distributions

from optscout.errors import OptscoutError


class NotInstalledError(OptscoutError, ImportError):
    """Only optscout-light is installed."""


def require_full(what: str) -> None:
    if any(distributions(name="optscout-light")) and not any(distributions(name="optscout")):
        raise NotInstalledError(
            f"{what} needs the full optscout, and optscout-light has only minimize, Session, "
            "learn, plot and compute_features. Run `pip uninstall optscout-light`, and then `pip "
            "install .` at the root of optscout's checkout, or pip install its wheel or Git URL."
        )
