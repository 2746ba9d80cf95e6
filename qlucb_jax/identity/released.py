"""Whether the built-in rules are still those that were released.

A trace changes with JAX's version, so a released rule is known by its name instead. That holds only
while its files are unedited and nothing in them has been replaced at run time.
"""

import hashlib
import importlib
import operator
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, ModuleType

from qlucb_jax._settings import Settings

_PACKAGE = Path(__file__).parents[1]
_RULE_FILES = (
    "agents/*.py",
    "measures/*.py",
    "theory/*.py",
    "_loops.py",
    "planning.py",
    "sampling.py",
    "starts.py",
    "variates.py",
)
_FILES = sorted(
    path.relative_to(_PACKAGE).as_posix() for glob in _RULE_FILES for path in _PACKAGE.glob(glob)
)
DIGEST_FILE = Path(__file__).with_name("released.sha256")  # scripts/release_rules.py writes it


def is_released(value: object) -> bool:
    """Whether `value` runs only this package's code, as it was released."""
    return is_built_in(value) and package_is_unchanged()


def is_built_in(value: object) -> bool:
    """Whether `value` holds only this package's classes, and no function."""
    if isinstance(value, dict):
        return all(map(is_built_in, value.values()))
    if isinstance(value, Settings):
        return type(value) in _CLASSES and is_built_in(vars(value))
    return not callable(value)


def package_is_unchanged() -> bool:
    now = _definitions()
    is_intact = len(now) == len(_AT_IMPORT) and all(map(operator.is_, now, _AT_IMPORT))
    return is_intact and SOURCE_DIGEST == _RELEASED_DIGEST


def _definitions() -> list[object]:
    return [definition for module in _MODULES for definition in _members(module)]


def _members(owner: ModuleType | type) -> Iterator[object]:
    """What a module or class defines, down to each function's code, which reloading replaces."""
    for name, value in list(vars(owner).items()):
        if isinstance(value, FunctionType):
            yield from (value, value.__code__, value.__defaults__)
        elif not name.startswith("__"):  # Python adds such attributes as it goes
            yield value
        if isinstance(value, type) and value.__module__ == owner.__name__:
            yield from _members(value)


def _module(file: str) -> ModuleType:
    name = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    return importlib.import_module(f"qlucb_jax.{name}")


# These are taken as the package is imported, so that they describe the code that will run.
SOURCE_DIGEST = hashlib.sha256(
    "".join((_PACKAGE / file).read_text("utf-8") for file in _FILES).encode()
).hexdigest()
_RELEASED_DIGEST = DIGEST_FILE.read_text().strip()
_MODULES = list(map(_module, _FILES))
_AT_IMPORT = _definitions()
_CLASSES = {value for value in _AT_IMPORT if isinstance(value, type)}
