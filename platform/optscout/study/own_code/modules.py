"""Users' modules, which are importable only while the code that they came with is running.

So two folders may each have a `helper.py`, and so may the program that runs a study inline.
"""

import stat
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from importlib import machinery
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, mkdtemp
from threading import RLock
from types import CodeType, ModuleType
from typing import Any

from optscout.core.fingerprint import is_library

_lock = RLock()
_entered: list["_Namespace"] = []  # The last one's modules are in `sys.modules`.


@dataclass(frozen=True)
class Source:
    """A file, and where it lies on the machine that planned the study.

    An `outer` one is from outside the function's own folder. It finds the data beside it wherever
    that is at hand, as an installed module does.
    """

    content: bytes = field(repr=False)
    origin: str
    outer: bool = False
    executable: bool = False

    @classmethod
    def of(cls, path: Path, outer: bool = False) -> "Source":
        path = path.resolve()
        return cls(path.read_bytes(), str(path), outer, bool(path.stat().st_mode & stat.S_IXUSR))


def namespace(*parts: Mapping[str, Source]) -> "_Namespace":
    """The one home in this process of some files, given by their names below a root."""
    return _namespace(tuple(item for part in parts for item in part.items()))


@cache
def _namespace(sources: tuple[tuple[str, Source], ...]) -> "_Namespace":
    return _Namespace(dict(sources))


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="optscout-code-")


class _Namespace:
    """A context in which `import` finds these files first."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._root = mkdtemp(dir=_scratch().name)
        self._names: set[str] = set()
        self._modules: dict[str, ModuleType] = {}
        copies = {str(Path(self._root, name)): source for name, source in sources.items()}
        loaders = (
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (partial(_Loader, copies), machinery.SOURCE_SUFFIXES),
        )
        for name, source in sources.items():
            path = Path(self._root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.content)
            path.chmod(0o700 if source.executable else 0o600)
            if path.suffix == ".py":
                steps = PurePosixPath(name.removesuffix(".py").removesuffix("/__init__")).parts
                self._names |= {".".join(steps[: i + 1]) for i in range(len(steps))}
                folder = str(path.parent)
                sys.path_importer_cache[folder] = machinery.FileFinder(folder, *loaders)  # type: ignore[arg-type]
        for name in sorted(self._names):
            if name in sys.modules and is_library(name):
                raise ImportError(f"{name!r} is also the name of a library in use; rename the file")

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, called in this context."""

        @wraps(function, updated=())
        def call(*arguments: Any, **options: Any) -> Any:
            with self:
                return function(*arguments, **options)

        return call

    def __enter__(self) -> None:
        with _lock:
            _change([*_entered, self])

    def __exit__(self, *_: object) -> None:
        with _lock:  # An optimizer's threads may leave in any order.
            last = len(_entered) - 1 - _entered[::-1].index(self)
            _change(_entered[:last] + _entered[last + 1 :])

    def _exchange(self) -> None:
        """Swap the modules that it holds for those of the same names in `sys.modules`."""
        taken = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules.update(self._modules)
        self._modules = taken


def _change(entered: list[_Namespace]) -> None:
    if entered[-1:] != _entered[-1:]:
        for old in _entered[-1:]:
            old._exchange()
            while old._root in sys.path:
                sys.path.remove(old._root)
        for new in entered[-1:]:
            new._exchange()
            sys.path.insert(0, new._root)
    _entered[:] = entered


class _Loader(machinery.SourceFileLoader):
    """Runs the copy that was fingerprinted, but shows debuggers and tracebacks the original."""

    def __init__(self, copies: Mapping[str, Source], name: str, path: str) -> None:
        super().__init__(name, path)
        self._source = copies.get(path) or Source(Path(path).read_bytes(), path)
        origin = Path(self._source.origin)
        same = origin.is_file() and origin.read_bytes() == self._source.content
        self._shown = origin if same else Path(path)

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source.content, self._shown, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        if self._source.outer:
            module.__file__ = str(self._shown)
            getattr(module, "__path__", []).append(str(self._shown.parent))
        super().exec_module(module)
