"""Keeping credentials out of everything that is printed or stored."""

import os
import re
from functools import cache
from typing import Any

MASK = "***"

_is_secret_variable = cache(re.compile(r"(?i)SECRET|PASSWORD|TOKEN|ACCESS_KEY|API_KEY").search)
_NAME = r"pass(?:word|wd|phrase)|pwd|secret|token|(?:api|access|account|secret|private)[_-]?key"
_SECRET_KEY = re.compile(rf"(?:{_NAME}|credentials?|authorization|\bauth)$", re.IGNORECASE)
# People leave slashes, spaces and @ in passwords unencoded, so the mask goes to the last @.
_USER_INFO = re.compile(
    r"(?<=://)(?:[^\s/:]{0,256}:\S{0,512}|[^\s/]{1,512}|[^\s/:]{0,256}:(?!\d+\s)[^\n'\"@]{0,128})"
    r"(?=@)"
)
_QUERY = re.compile(
    rf"([?&;][\w.-]{{0,40}}(?:{_NAME}|key|key_id|pass|sig|signature|credential|auth)=)[^\s&'\"]+",
    re.IGNORECASE,
)
# As in TOML, JSON, Python, a connection string or an HTTP header.
_ASSIGNED = re.compile(
    rf"""((?:{_NAME}|authorization)(?:['"]\s*[:=]\s*|\s*=\s*)|\bBearer\ (?=\S{{8}}))
    (?:"{{3}}[\s\S]*?"{{3}}|'{{3}}[\s\S]*?'{{3}}|(")(?:\\.|[^"\n])*"|(')[^'\n]*'|[^\s&;'"]+)""",
    re.IGNORECASE | re.VERBOSE,
)


def redact(text: str) -> str:
    """Mask credentials in URIs, values given to secret names, and those of secret variables."""
    for name in filter(_is_secret_variable, os.environ):
        # Shorter values are switches, and masking them would garble ordinary words.
        if len(value := os.environ.get(name, "")) >= 6:
            text = text.replace(value, MASK)
    return _ASSIGNED.sub(rf"\1\2\3{MASK}\2\3", _in_uris(text))


def masked(value: Any) -> Any:
    """A JSON value with its texts redacted, and without whatever has a secret name."""
    if isinstance(value, dict):
        return {k: MASK if _SECRET_KEY.search(k) else masked(item) for k, item in value.items()}
    if isinstance(value, list):
        return [masked(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def holds_credentials(uri: str) -> bool:
    """Whether a text has a URI with a password, a token or a signature."""
    with_password = any(":" in found[0] for found in _USER_INFO.finditer(uri))
    return with_password or ("://" in uri and _QUERY.search(uri) is not None)


def _in_uris(text: str) -> str:
    return _QUERY.sub(rf"\1{MASK}", _USER_INFO.sub(MASK, text))
