"""A function that a study names by its file or module, and the files that travel with it."""

import ast
import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from optscout.core.fingerprint import is_library
from optscout.errors import InputError
from optscout.study.own_code.modules import Source, namespace

MAX_BYTES = 20_000_000
HELPERS = "helpers"  # In a revision: the files outside the function's own folder.


@dataclass(frozen=True, eq=False)
class FileCode:
    """A callable's address, the files in its own folder, and `helpers` from elsewhere.

    An installed module needs no files.
    """

    module: str
    attribute: str
    revision: str
    files: Mapping[str, Source]
    helpers: Mapping[str, Source]

    def load(self, *, fresh: bool = False) -> Callable[..., Any]:
        modules = namespace(self.files, self.helpers)
        with modules:
            found: object = reduce(getattr, self.attribute.split("."), import_module(self.module))
            if not callable(found):
                raise TypeError(f"{self.attribute} is not callable")
            return modules.around(copy.deepcopy(found) if fresh else found)


def gather(address: str, folder: Path, extra_files: Sequence[str] = ()) -> FileCode:
    """Collect `file.py:name` or `package.module:name`, and all of the user's that it imports.

    Imports are looked for beside the file, then beside the study, then in the current folder.
    """
    location, _, attribute = address.rpartition(":")
    if not location or not attribute:
        raise InputError(f"expected 'file.py:function' or 'module:function', not {address!r}")
    root, module = folder, location
    if location.endswith(".py"):
        script = folder / location
        if not script.is_file():
            raise InputError(f"there is no file {script}")
        root, module = script.parent, script.stem

    inner = sources([module], root, (), by_name=False)
    installed, package = ({}, {}) if inner else _installed(module)
    inner |= data_files(extra_files, [root, folder])
    listed = [name[:-3].replace("/", ".") for name in inner if name.endswith(".py")]
    reached = sources(listed, root, [folder, Path.cwd()])
    helpers = {name: source for name, source in reached.items() if name not in inner}
    revision = digest(installed | inner)
    for part, files in ((HELPERS, helpers), ("package", package)):
        revision += f"+{part}={digest(files)}" if files else ""
    return FileCode(module, attribute, revision, inner, helpers)


def digest(files: Mapping[str, Source]) -> str:
    whole = hashlib.sha256()
    for name in sorted(files):
        whole.update(name.encode() + hashlib.sha256(files[name].content).digest())
    return whole.hexdigest()[:32]


def data_files(names: Sequence[str], roots: Sequence[Path]) -> dict[str, Source]:
    """The files that a study lists, each from the first of `roots` that has it."""
    paths = {}
    for name in names:
        found = [root / name for root in roots if (root / name).is_file()]
        if Path(name).is_absolute() or ".." in Path(name).parts or not found:
            raise InputError(f"files: {name!r} is not a file inside {roots[0]}")
        paths[Path(name).as_posix()] = found[0]
    if sum(path.stat().st_size for path in paths.values()) > MAX_BYTES:
        raise InputError(f"files: more than {MAX_BYTES:,} bytes; install large data on the workers")
    return {name: Source.of(path) for name, path in paths.items()}


def sources(
    modules: Iterable[str],
    root: Path | None,
    outer: Sequence[Path],
    *,
    by_name: bool = True,
    within: str | None = None,
) -> dict[str, Source]:
    """The modules' files, and those that they import, however deeply.

    A file in `root` comes before a library of its name, and one in `outer` after. With `by_name`,
    calls such as `import_module("helper")` count too. `within` names the one package to follow.
    """
    found: dict[str, Source] = {}
    waiting = list(modules)
    while waiting:
        parts = waiting.pop().split(".")
        if within not in (None, parts[0]):
            continue
        stems = ["/".join(parts[: i + 1]) for i in range(len(parts))]
        names = [name for stem in stems for name in (f"{stem}.py", f"{stem}/__init__.py")]
        for folder in filter(None, [root, *outer]):
            present = [name for name in names if (folder / name).is_file()]
            if present and (folder is root or not is_library(parts[0])):
                for name in set(present) - found.keys():
                    found[name] = Source.of(folder / name, folder is not root)
                    waiting.extend(_imports(found[name].content, name, by_name))
                break
    return dict(sorted(found.items()))


def _imports(source: bytes, name: str, by_name: bool) -> Iterator[str]:
    try:
        tree = ast.parse(source, name)
    except SyntaxError as error:
        raise InputError(f"{name}, line {error.lineno}: {error.msg}") from error
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                base = name.split("/")[: -node.level] if node.level else []
                base += [node.module] if node.module else []
                yield from (".".join([*base, alias.name]) for alias in node.names)
            case ast.Call(args=[ast.Constant(value=str(module)), *_]) if by_name:
                if ast.unparse(node.func).endswith(("import_module", "__import__")):
                    yield module.lstrip(".")


def _installed(module: str) -> tuple[dict[str, Source], dict[str, Source]]:
    """An installed module's own file, and the others of its package that it imports."""
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        raise InputError(f"there is no module {module!r}, beside the study or installed")
    if not (spec.has_location and spec.origin):
        return {}, {}
    own, top = Source.of(Path(spec.origin)), module.partition(".")[0]
    root = Path(spec.origin).parents[module.count(".") + bool(spec.submodule_search_locations)]
    # Built-in optimizers have revisions of their own.
    reached = {} if top == "optscout" else sources([module], root, (), within=top)
    return {module: own}, {k: each for k, each in reached.items() if each.origin != own.origin}
