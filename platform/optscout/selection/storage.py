"""Selectors as .npz files, which hold arrays and JSON, and never a pickle or code."""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from optscout.errors import InputError, blaming
from optscout.installation import require_full
from optscout.selection import migrations
from optscout.selection.forest import Forest
from optscout.selection.picking import Model
from optscout.selection.probes import Step
from optscout.selection.selector import Code, Member, Ranker, Selector, Turn

FORMAT = 3
FILE_NAME = "selector.npz"
MAX_BYTES = 2**28  # Unpacked.

_SVR_ARRAYS = ("dual_coef_", "intercept_")


def load_selector(path: str | os.PathLike[str], code: Code | None = None) -> Selector:
    """Open a saved selector of any release.

    Parameters
    ----------
    path : path
        Its file, the workspace of the study that trained it, or an MLflow model such as
        "models:/NAME@champion".
    code : mapping, optional
        Your own optimizers and features that it uses, by label or by function's name.
    """
    if str(path).startswith("models:/"):
        require_full("reading a model from MLflow")
        return _registered(str(path)).using(code or {})
    file = Path(path).expanduser()
    file = migrations.file_in(file, FILE_NAME) if file.is_dir() else file
    try:
        with blaming(str(file)), file.open("rb") as stream:
            return from_bytes(stream.read(MAX_BYTES + 1)).using(code or {})
    except OSError as error:
        raise InputError(f"cannot read the selector {file}: {error.strerror}") from error


def _registered(uri: str) -> Selector:
    """Only the model's selector file is read, so none of its code runs."""
    from mlflow.artifacts import download_artifacts
    from mlflow.exceptions import MlflowException

    with TemporaryDirectory() as folder:
        try:
            model = download_artifacts(uri, dst_path=folder)
        except MlflowException as error:
            raise InputError(f"cannot read the selector {uri}: {error}") from error
        return load_selector(Path(model, "artifacts", FILE_NAME))


def to_bytes(selector: Selector) -> bytes:
    """Raises `InputError` for what `from_bytes` could not read."""
    header, arrays = _parts(selector)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, header=json.dumps(header | {"notes": selector.notes}), **arrays)
    from_bytes(buffer.getvalue())
    return buffer.getvalue()


def contents(selector: Selector) -> Iterator[bytes]:
    """What decides a selector's behaviour, in the same bytes whenever it is asked for."""
    header, arrays = _parts(replace(selector, rankers=()))
    yield json.dumps(header).encode()
    for ranker in selector.rankers:
        yield repr(replace(ranker, model=None, known=None)).encode()  # type: ignore[arg-type]
        if isinstance(ranker.model, Forest):
            arrays = ranker.model.to_arrays("")
        else:  # A scikit-learn model is known by its answers, since its file differs each time.
            arrays = {"": ranker.model.predict_costs(ranker.model.X_fit_).astype(np.float32)}  # type: ignore[attr-defined]
        yield from (each.tobytes() for each in arrays.values())


def from_bytes(data: bytes) -> Selector:
    """Read what `to_bytes` wrote, in this release or an earlier one."""
    archive: Any
    try:
        if len(data) > MAX_BYTES:
            raise InputError(f"a saved selector has at most {MAX_BYTES >> 20} MiB")
        with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_BYTES:
                raise InputError(f"a saved selector may unpack to at most {MAX_BYTES >> 20} MiB")
            header = json.loads(str(archive["header"]))
            if header["format"] > FORMAT:
                raise InputError(
                    f"this selector has format {header['format']}, and this release reads up to "
                    f"{FORMAT}; upgrade optscout"
                )
            return _read(
                header if header["format"] == FORMAT else migrations.upgraded(header), archive
            )
    except InputError:
        raise
    except (
        zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError
    ) as error:  # fmt: skip
        raise InputError(f"this is not a saved selector, or it is damaged: {error}") from error


def _parts(selector: Selector) -> tuple[dict[str, Any], dict[str, Any]]:
    rankers, arrays = [], dict[str, Any]()
    for i, ranker in enumerate(selector.rankers):
        about, own = _model_parts(ranker.model)
        own |= {} if ranker.known is None else {"X_fit_": ranker.known}
        arrays |= {f"{i}.{name}": np.ascontiguousarray(array) for name, array in own.items()}
        names = ("algorithms", "feature_names", "doubt", "safe")
        about["endings"] = list(map(_records, ranker.endings))
        rankers.append({"prefix": f"{i}.", **about, **{n: getattr(ranker, n) for n in names}})
    turns = _records(selector.turns)
    header = {"format": FORMAT, "turns": turns, "algorithms": selector.algorithms}
    members = dict(selector.members)
    return header | {"rankers": rankers, "members": members}, arrays


def _records(turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """JSON has no infinity."""
    return [asdict(t) | {"length": t.length if t.length < math.inf else None} for t in turns]


def _turns(records: list[dict[str, Any]]) -> Iterator[Turn]:
    for each in records:
        steps = (Step(**step | {"groups": tuple(step["groups"])}) for step in each["steps"])
        length = math.inf if each["length"] is None else float(each["length"])
        yield replace(Turn(**each), length=length, steps=tuple(steps))


def _model_parts(model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    if isinstance(model, Forest):
        return {"kind": "forest"}, model.to_arrays("")
    if hasattr(model, "readout"):
        from optscout.selection.model_files import dumps

        saved = np.frombuffer(dumps(model.model), np.uint8)
        arrays = {"model": saved, "X_fit_": model.X_fit_, "readout": model.readout}
        return {"kind": "scikit-learn"}, arrays
    if not hasattr(model, "dual_coef_"):
        raise InputError(f"{type(model).__name__} has no file format")
    about = {"regularization": float(model.regularization), "sigma": model.sigma_}
    arrays = {name: getattr(model, name) for name in ("X_fit_", *_SVR_ARRAYS)}
    return {"kind": "svr", **about, "log_costs": model.log_costs_}, arrays


def _read(header: dict[str, Any], archive: Any) -> Selector:
    algorithms, turns = tuple(map(str, header["algorithms"])), tuple(_turns(header["turns"]))
    rankers = tuple(_ranker(each, archive) for each in header["rankers"])
    for turn in chain(turns, *(ending for ranker in rankers for ending in ranker.endings)):
        named = turn.algorithm in (None, *algorithms) and turn.rank in (0, 1)
        if not (named and turn.length > 0 and turn.ranker in (None, *range(len(rankers)))):
            raise ValueError("a turn of its plan makes no sense")
    members = {label: Member(*each) for label, each in header["members"].items()}
    used = (rankers[turn.ranker].algorithms for turn in turns if turn.ranker is not None)
    if not (turns and algorithms) or set(algorithms).union(*used) - set(members or algorithms):
        raise ValueError("its plan and its algorithms do not match")
    return Selector(turns, algorithms, rankers, members, header["notes"])


def _ranker(about: dict[str, Any], archive: Any) -> Ranker:
    prefix, algorithms = about["prefix"], tuple(about["algorithms"])
    arrays = {name[len(prefix) :]: archive[name] for name in archive if name.startswith(prefix)}
    names = tuple(about["feature_names"])
    known = arrays["X_fit_"].astype(float).reshape(-1, len(names)) if "X_fit_" in arrays else None
    model = _model(about, arrays, known, len(names), algorithms)
    doubt = float(about["doubt"]) * isinstance(model, Forest)
    endings = tuple(tuple(_turns(each)) for each in about.get("endings", ()))
    if len(endings) not in (0, len(algorithms)) or any(
        not t.algorithm or t.ranker is not None for e in endings for t in e
    ):
        raise ValueError("its endings do not match its model")
    safe = range(len(algorithms))[about["safe"]]
    return Ranker(model, algorithms, names, known, doubt, safe, endings)


def _model(
    about: dict[str, Any], arrays: Mapping[str, Any], known: Any, p: int, names: tuple[str, ...]
) -> Model:
    k = len(names)
    if about["kind"] == "forest":
        return Forest.from_arrays(arrays, "", p, k)
    require_full("a selector whose model is no forest")
    if about["kind"] == "scikit-learn":
        from optscout.selection.model_files import loads
        from optscout.selection.models import ScikitModel

        readout = arrays["readout"].astype(float).reshape(-1, k)
        return ScikitModel(loads(arrays["model"].tobytes(), p, MAX_BYTES), known, readout)
    from optscout.selection.svr.estimator import OneSidedSVRSelector

    svr = OneSidedSVRSelector(about["regularization"], about["sigma"], log_costs=about["log_costs"])
    svr.sigma_, svr.log_costs_ = float(about["sigma"]), bool(about["log_costs"])
    svr.algorithms_, svr.n_features_in_, svr.X_fit_ = np.array(names), p, known
    for name, shape in zip(_SVR_ARRAYS, [(k, len(known)), (k,)], strict=True):
        if (array := arrays[name].astype(float)).shape != shape:
            raise ValueError(f"{name} has shape {array.shape}, not {shape}")
        setattr(svr, name, array)
    return svr
