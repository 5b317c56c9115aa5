"""A callable that is given to a study as it is, such as one defined in a notebook.

Each unit gets a copy of it and of the values that it uses, as they were when the study was planned.
So no run sees what another did, on any executor. The pickles are never stored.
"""

import io
import logging
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any

import cloudpickle

from optscout.core.fingerprint import (
    CACHED,
    GLOBAL_GENERATORS,
    Fingerprint,
    global_generator,
    is_library_file,
)
from optscout.errors import InputError
from optscout.study.own_code import files
from optscout.study.own_code.modules import Source, namespace
from optscout.study.revisions import of_instance, resting_on

_registry = Lock()  # cloudpickle's list of modules to pickle by value is global.
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class FunctionCode:
    """A pickled callable, and the user's files that it imports when it is called.

    In the process that planned the study, the pickle leaves out what is `shared` with the caller.
    """

    revision: str
    imported: dict[str, Source]
    pickled: bytes = field(repr=False)
    shared: Sequence[object] = ()
    make_portable: Callable[[], bytes] | None = None

    def load(self, *, fresh: bool = False) -> Callable[..., Any]:
        function: Callable[..., Any] = _Unpickler(self.pickled, self.shared).load()
        return namespace(self.imported).around(function)

    def __reduce__(self) -> tuple[object, ...]:
        return FunctionCode, (self.revision, self.imported, self._portable)

    @cached_property
    def _portable(self) -> bytes:
        return self.make_portable() if self.make_portable else self.pickled


def capture(function: Callable[..., Any], name: str, data: Sequence[str] = ()) -> FunctionCode:
    """Take a callable as it is now. The files in `data` are watched, and do not travel."""
    try:
        seen = Fingerprint(function, lambda value: of_instance(value) + resting_on(value))
    except RecursionError:
        raise InputError(f"{name} uses a value that is nested too deeply to compare") from None
    if kinds := ", ".join(sorted({type(each).__name__ for each in seen.opaque.values()})):
        log.warning("cannot watch the %s that %s uses; raise `revision` if it changes", kinds, name)
    folders = [Path(entry).resolve() for entry in sys.path if not is_library_file(entry)]
    imported = files.sources(seen.imports, None, [*folders, Path.cwd()])
    watched = imported | files.data_files(data, [Path.cwd()])
    revision = seen.digest + (f".{files.digest(watched)}" if watched else "")

    def dump(shared: list[object] | None = None) -> bytes:
        try:
            return _dump(function, seen, shared)
        except (TypeError, ValueError, RuntimeError, pickle.PicklingError) as error:
            hint = "" if shared is not None else "; make that inside it, or pass workers=0"
            raise InputError(f"{name} cannot be copied to a worker: {error}{hint}") from error

    shared: list[object] = []
    return FunctionCode(revision, imported, dump(shared), shared, dump)


def _dump(function: object, seen: Fingerprint, shared: list[object] | None) -> bytes:
    """The user's modules go by value: workers may lack them, or find a later version on disk."""
    with _registry, ExitStack() as stack:
        for name in seen.modules - cloudpickle.list_registry_pickle_by_value():
            if (module := sys.modules.get(name)) and module.__name__ == name:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        pickler = _Pickler(stream := io.BytesIO())
        pickler.opaque, pickler.shared = seen.opaque, shared
        pickler.dump(function)
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    opaque: dict[int, object]
    shared: list[object] | None

    def persistent_id(self, value: object) -> int | None:
        # Loading a class in the process that defined it would replace the original's methods.
        unique = isinstance(value, type | ModuleType) or type(value) is object
        if self.shared is None or not (unique or id(value) in self.opaque):
            return None
        self.shared.append(value)
        return len(self.shared) - 1

    def reducer_override(self, value: Any) -> Any:
        if id(value) in GLOBAL_GENERATORS:  # With a copy, every run would draw the same numbers.
            return global_generator, (GLOBAL_GENERATORS[id(value)],)
        if type(value) is CACHED:  # It would go by name.
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, shared: Sequence[object]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._shared = shared

    def persistent_load(self, index: int) -> object:
        return self._shared[index]


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)
