"""A digest of what a Python callable does: its code, and every value that the code can reach.

A pickle would not serve, since it also changes with line numbers, cell names, the order of sets
and which equal strings are one object. Libraries count by name, and the user's code by content.
"""

import copyreg
import dis
import hashlib
import random
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache, reduce
from importlib import import_module
from importlib.util import find_spec, resolve_name
from itertools import accumulate, takewhile
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

CACHED: Any = type(lru_cache(len))

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_PLAIN = (type(None), type(...), bool, int, float, complex, str)
# These come and go with the layout of lines, and with whether a cell holds its own imports.
_IDLE = {"NOP", "EXTENDED_ARG", "PUSH_NULL"}
_SIGNATURE = ("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_varnames")
_VARIADIC_OR_GENERATOR = 0b101100
_OURS = ("optscout", "optscout_jobs", "optscout_workers")
_STANDARD = Path(sysconfig.get_path("stdlib"))


def global_generator(module: str) -> object:
    """The one behind `random.random` or `numpy.random.random`, whose state does not count."""
    return import_module(module).random.__self__


GLOBAL_GENERATORS = {id(global_generator(name)): name for name in ("random", "numpy.random")}


class Fingerprint:
    """The `digest` of a value, and what was met on the way.

    `revision` names the version of any of optscout's own objects among it. Without `streams`,
    random generators count by their type and not by their state.

    Attributes
    ----------
    modules : set of str
        The user's modules that define any of it.
    imports : set of str
        The modules that its functions import when they are called.
    opaque : dict
        By id, the objects that cannot be looked into, such as locks. They count by type.
    """

    def __init__(
        self, value: object, revision: Callable[[object], str] = lambda _: "", streams: bool = True
    ) -> None:
        self._revision, self._streams = revision, streams
        self.modules: set[str] = set()
        self.imports: set[str] = set()
        self.opaque: dict[int, object] = {}
        self._open: dict[int, int] = {}  # The depth of each object that is being described.
        self._done: dict[int, tuple[object, bytes]] = {}  # Held, so that no id is used again.
        self.digest = self._of(value).hex()[:32]

    def _of(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return hashlib.sha256(ascii(value).encode()).digest()
        if (at := id(value)) in self._open:
            return self._of(f"the object {len(self._open) - self._open[at]} levels up")
        if at not in self._done:
            self._open[at] = len(self._open)
            whole = hashlib.sha256(type(value).__name__.encode())
            for part in self._parts(value):
                whole.update(part if type(part) is bytes else self._of(part))
            del self._open[at]
            self._done[at] = value, whole.digest()
        return self._done[at][1]

    def _parts(self, value: Any) -> Any:
        kind, home = type(value), str(type(value).__module__).partition(".")[0]
        if kind in (bytes, bytearray):
            return [bytes(value)]
        if kind in (tuple, list):
            return map(self._of, value)
        if kind in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(self._of, value))
        if kind is np.ndarray:
            return _array(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if name := GLOBAL_GENERATORS.get(id(value)) or _library_name(value):
            return [name]
        if not self._streams and isinstance(value, _GENERATORS):
            return []
        if isinstance(value, type):
            return self._class(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is CodeType:
            return _code(value)
        if kind is MethodType:
            return value.__func__, value.__self__
        if isinstance(value, property):
            return value.fget, value.fset
        if kind is cached_property:
            return [value.func]
        # The rest would show their caches, or their addresses.
        if kind in (staticmethod, classmethod, CACHED) or (home == "numba" and _wraps(value)):
            return [value.__wrapped__]
        if kind is np.vectorize:
            return value.pyfunc, value.otypes, value.excluded, value.signature
        if home == "pandas" and kind.__name__ == "DataFrame":
            return value.index, value.columns, [column for _, column in value.items()]
        if home == "pandas" and hasattr(value, "dtype") and hasattr(value, "to_numpy"):
            labels = [getattr(value, name, None) for name in ("name", "index")]
            return *labels, repr(value.dtype), np.asarray(value)
        if home == "torch" and hasattr(value, "detach"):
            return [value.detach().cpu().numpy()]
        return self._object(value)

    def _object(self, value: Any) -> Any:
        """What pickle would rebuild it from."""
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            recipe: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            self.opaque[id(value)] = value
            return type(value), value.__wrapped__ if _wraps(value) else None
        if isinstance(recipe, str):
            return type(value), recipe
        make, arguments, state, items, pairs, *_ = list(recipe) + [None] * 3
        if type(state) is dict:
            state = sorted(state.items(), key=lambda pair: str(pair[0]))
        return make, arguments, state, list(items or ()), list(pairs or ()), self._revision(value)

    def _module(self, module: ModuleType) -> Any:
        if not self._is_users(module.__name__):
            return [module.__name__]
        return sorted((k, v) for k, v in vars(module).items() if not k.startswith("__"))

    def _class(self, kind: type) -> Any:
        self._is_users(kind.__module__)
        members = [
            (name, member)
            for name, member in sorted(vars(kind).items())
            # The other special names are Python's records of the class, and some are caches.
            if callable(member) or not name.startswith(("__", "_abc_")) or "fields__" in name
            if name != "__dataclass_fields__"
        ]
        return kind.__name__, kind.__bases__, members

    def _function(self, function: FunctionType) -> Iterator[object]:
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # Its variable has no value yet.
                yield (cell.cell_contents,)
        scope = function.__globals__
        if not self._is_users(scope.get("__name__") or ""):
            yield function.__code__.co_qualname  # Such as a decorator's wrapper.
            return
        yield function.__code__
        steps = list(_all_steps(function.__code__))
        for i, (operation, name) in enumerate(steps):
            if operation in ("LOAD_GLOBAL", "LOAD_NAME") and name in scope:
                value = scope[name]
                # Of a user's module, only what is used counts.
                for _, attribute in takewhile(lambda step: step[0] == "LOAD_ATTR", steps[i + 1 :]):
                    if isinstance(value, ModuleType) and self._is_users(value.__name__):
                        value = getattr(value, attribute, None)
                yield (value,)
            elif operation == "IMPORT_NAME":
                (_, level), (_, members) = steps[i - 2 : i]
                module = resolve_name("." * level + name, scope.get("__package__"))
                self.imports |= {module, *(f"{module}.{member}" for member in members or ())}

    def _is_users(self, module: str) -> bool:
        if is_library(module):
            return False
        self.modules.add(module)
        return True


def is_library_file(path: str) -> bool:
    """Whether a file or folder is installed, as opposed to the user's own."""
    parts = Path(path).parts
    packaged = "site-packages" in parts or "dist-packages" in parts
    return packaged or path.startswith("<frozen") or Path(path).is_relative_to(_STANDARD)


@cache
def is_library(module: str) -> bool:
    """Whether a module's name is taken by Python, by optscout or by an installed package."""
    top = module.partition(".")[0]
    if top in _OURS:
        return True
    try:
        spec = find_spec(top) if top != "__main__" else None
    except (ImportError, ValueError):
        return False
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return spec.origin in ("built-in", "frozen") or any(map(is_library_file, places))


def _library_name(value: Any) -> str | None:
    """The name under which a library offers a class or a function."""
    if not callable(value):
        return None
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if not (isinstance(module, str) and isinstance(name, str) and is_library(module)):
        return None
    found = reduce(
        lambda at, step: getattr(at, step, None), name.split("."), sys.modules.get(module)
    )
    compiled = isinstance(value, type) and bool(value.__flags__ & 1 << 8)  # Immutable, so in C.
    # Libraries move things between their private modules.
    return f"{module.partition('.')[0]}:{name}" if found is value or compiled else None


def _wraps(value: object) -> bool:
    return "__wrapped__" in getattr(value, "__dict__", ())


def _array(array: Any) -> list[object]:
    if array.dtype.names:  # The padding between fields holds anything.
        return [(name, array[name]) for name in array.dtype.names]
    return [
        array.dtype.str,
        array.shape,
        array.tolist() if array.dtype.hasobject else array.tobytes(),
    ]


def _code(code: CodeType) -> list[object]:
    signature = [getattr(code, name) for name in _SIGNATURE]
    return [signature, code.co_flags & _VARIADIC_OR_GENERATOR, _steps(code)]


def _all_steps(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Those of nested functions, classes and comprehensions too."""
    yield from _steps(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _all_steps(constant)


def _steps(code: CodeType) -> list[tuple[str, Any]]:
    """Operations and their arguments, in a form that does not depend on where the code stood."""
    bytecode = dis.Bytecode(code)
    every = list(bytecode)
    counts = accumulate((each.opname not in _IDLE for each in every), initial=0)
    place = dict(zip([*(each.offset for each in every), None], counts, strict=True))
    steps: list[tuple[str, Any]] = []
    for each in every:
        argument = each.argval
        if each.opcode in dis.hasconst:
            argument = code.co_consts[each.arg or 0]
        elif each.opcode in dis.hasjrel:
            argument = place[argument]
        if each.opname == "STORE_NAME" and argument == "__firstlineno__":
            steps.pop()
        elif each.opname not in _IDLE:
            steps.append((each.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument))
    for entry in bytecode.exception_entries:  # type: ignore[attr-defined]
        steps.append(("handler", [place.get(at) for at in (entry.start, entry.end, entry.target)]))
    return steps
