"""A user's own function: found, fingerprinted and carried to workers that share no disk."""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from optscout.errors import InputError

MAX_BYTES = 20_000_000


@dataclass(frozen=True)
class OwnCode:
    """A callable's address, and the files that travel with it. An installed module needs none."""

    module: str
    attribute: str
    digest: str
    files: dict[str, bytes] = field(compare=False, repr=False)


def gather(address: str, folder: Path, extra_files: Sequence[str] = ()) -> OwnCode:
    """Collect `file.py:name` or `package.module:name`, and all it imports from beside it."""
    location, _, attribute = address.rpartition(":")
    if not location or not attribute:
        raise InputError(f"expected 'file.py:function' or 'module:function', not {address!r}")
    root, module = folder, location
    if location.endswith(".py"):
        script = folder / location
        if not script.is_file():
            raise InputError(f"there is no file {script}")
        root, module = script.parent, script.stem

    installed: dict[str, bytes] = {}
    files = _sources(root, module)
    if not files:
        installed = _installed_sources(module)
    paths = [root / name for name in extra_files]
    for name, path in zip(extra_files, paths, strict=True):
        if Path(name).is_absolute() or ".." in Path(name).parts or not path.is_file():
            raise InputError(f"files: {name!r} is not a file inside {root}")
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise InputError(f"files: more than {MAX_BYTES:,} bytes; install large data on the workers")
    files |= {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}

    digest = hashlib.sha256()
    for name, content in sorted((installed | files).items()):
        digest.update(name.encode() + hashlib.sha256(content).digest())
    return OwnCode(module, attribute, digest.hexdigest()[:32], files)


@cache
def load(code: OwnCode) -> Callable[..., Any]:
    """Import the callable in this process."""
    if code.files:
        _unpack(code)
    found: object = reduce(getattr, code.attribute.split("."), import_module(code.module))
    if not callable(found):
        raise TypeError(f"{code.attribute} is not callable")
    return found


def _sources(root: Path, module: str) -> dict[str, bytes]:
    """The module's file under `root`, and those under `root` that it imports, however deeply."""
    found: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        parts = waiting.pop().split(".")
        for depth in range(1, len(parts) + 1):
            stem = "/".join(parts[:depth])
            for name in (f"{stem}.py", f"{stem}/__init__.py"):
                if name not in found and (root / name).is_file():
                    found[name] = (root / name).read_bytes()
                    waiting.extend(_imports(found[name], name))
    return found


def _imports(source: bytes, name: str) -> Iterator[str]:
    try:
        tree = ast.parse(source, name)
    except SyntaxError as error:
        raise InputError(f"{name}, line {error.lineno}: {error.msg}") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = name.split("/")[: -node.level] if node.level else []
            base += [node.module] if node.module else []
            yield from (".".join([*base, alias.name]) for alias in node.names)


def _installed_sources(module: str) -> dict[str, bytes]:
    """An installed module's own file. Its package's other files count through `revision`."""
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        raise InputError(f"there is no module {module!r}, beside the study or installed")
    return {module: Path(spec.origin).read_bytes()} if spec.has_location and spec.origin else {}


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="optscout-code-")


def _unpack(code: OwnCode) -> None:
    scratch = Path(_scratch().name)
    root = scratch / code.digest
    for name, content in code.files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    ours = {name.split("/")[0].removesuffix(".py") for name in code.files if name.endswith(".py")}
    for name in [name for name in sys.modules if name.split(".")[0] in ours]:
        origin = getattr(sys.modules[name], "__file__", None)
        if origin and not Path(origin).is_relative_to(scratch):
            raise ImportError(f"{name!r} is also the name of a library in use; rename the file")
        del sys.modules[name]  # It came with other code, perhaps in another version.
    sys.path.insert(0, str(root))
    invalidate_caches()
