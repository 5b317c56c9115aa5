"""Opening a policy's file, of any format."""

import re
import warnings
from codecs import BOM_UTF8
from pathlib import Path

from pydantic import ValidationError

from optscout.auto.prior.file import Prior
from optscout.auto.prior.migrations import from_second
from optscout.errors import DataWarning, InputError

FILE_NAME = "policy.json"


def load(path: str) -> Prior | None:
    """The policy in a file or its folder. Format 1 chose among schedules, and holds no prior."""
    file = Path(path)
    if file.is_dir():
        selector = (file / "selector.npz").exists() and not (file / FILE_NAME).exists()
        file /= "selector.npz" if selector else FILE_NAME
    if file.suffix.lower() == ".npz":
        raise InputError(
            f"{file} is a selector, and auto no longer consults one: leave `policy` out, or run "
            "it with method=optscout.load_selector(path)"
        )
    try:
        content = file.read_bytes().removeprefix(BOM_UTF8)
        stated = re.search(rb'"optscout_policy"\s*:\s*(\d{1,9})', content)
        version = int(stated[1]) if stated else 3
        if version > 3:
            raise InputError(f"the policy {file} needs a newer optscout")
        if version == 1:
            message = f"{file} chooses among schedules, which auto has outgrown; leave it out"
            warnings.warn(message, DataWarning, stacklevel=2)
            return None
        return from_second(content) if version == 2 else Prior.model_validate_json(content)
    except OSError as error:
        raise InputError(f"cannot read the policy {file}: {error.strerror}") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{step}: " for step in first["loc"])
        raise InputError(f"{file} is not a policy: {place}{first['msg']}") from None
