"""The values of options, which arrive as text."""

import contextlib
import re
import tomllib
from typing import Any

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}(\.\d*)?")
_PADDED = re.compile(r",0\d")  # no item of a list starts so, but a group of digits may
_BELOW_ONE = re.compile(r"(^|,)[+-]?0,\d+(e[+-]?\d+)?(,|$)", re.IGNORECASE)
_TWO_WHOLE = re.compile(r"\d+,\d+")
_COUNTS = ("seeds", "episodes", "record", "start")  # where a comma cannot be a decimal mark
_FRACTIONAL = ("c1", "bonus_scale")


def parse(name: str, text: str) -> Any:
    """One value, or a list if there are commas. Each is read as in TOML, or else as a word."""
    could_be_decimal = name not in _COUNTS and _BELOW_ONE.search(text)
    could_be_decimal = could_be_decimal or (name in _FRACTIONAL and _TWO_WHOLE.fullmatch(text))
    if could_be_decimal or _THOUSANDS.fullmatch(text) or _PADDED.search(text):
        raise ValueError(
            f"{name} {text} is ambiguous: write one number with a decimal point and no thousands "
            f'separator, or a list in quotes with spaces, as "{text.replace(",", ", ")}"'
        )
    return [_one(word) for word in words(text)] if "," in text else _one(text)


def parse_each(name: str, texts: list[str]) -> list[Any]:
    """All the values of an option that may be repeated."""
    parsed = (parse(name, text) for text in texts)
    return [value for each in parsed for value in (each if isinstance(each, list) else [each])]


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def assignments(texts: list[str] | None, **more: object) -> dict[str, Any]:
    """Options of the form NAME=VALUES, and those of `more` that are set."""
    found = {name: value for name, value in more.items() if value is not None}
    for text in texts or []:
        name, equals, values = (part.strip() for part in text.partition("="))
        if not equals:
            raise ValueError(f"write {text!r} as NAME=VALUES, such as num_states=4,8")
        is_name = name in ("start", "model") and "," not in values and not values.isdecimal()
        found[name] = values if is_name else parse(name, values)
    return found


def shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise ValueError(f"--shard must be I/N, such as 0/4; got {text!r}")
    return int(match[1]), int(match[2])


def _one(word: str) -> Any:
    for read in (int, float, lambda word: tomllib.loads(f"x = {word.lower()}")["x"]):
        with contextlib.suppress(ValueError):
            return read(word)
    return word
