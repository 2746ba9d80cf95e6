"""Agents, MDPs and the user's own code, by name."""

import importlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from qlucb_jax import agents, mdps
from qlucb_jax._checks import one_of

AGENTS: dict[str, Callable[..., Any]] = {
    name: value
    for name, value in vars(agents).items()
    if isinstance(value, type)
    and issubclass(value, agents.CellAgent | agents.EpisodeAgent)
    and not inspect.isabstract(value)
}
FAMILIES: dict[str, Callable[..., Any]] = {
    name: getattr(mdps, name)
    for name in mdps.__all__
    if not name.startswith(("MDP", "from_", "stack", "with_", "discounted", "to_"))
}


def find(kind: str, name: str, known: dict[str, Any]) -> Any:
    """A known name, in any letter case, or `module:attribute` from the user's own code."""
    if ":" in name:
        module, _, attribute = name.partition(":")
        members = vars(importlib.import_module(module))
        one_of(
            f"name in {module}", attribute, [each for each in members if not each.startswith("_")]
        )
        return members[attribute]
    name = next((each for each in known if each.lower() == name.lower()), name)
    one_of(kind, name, known)
    return known[name]


def check_parameters(
    function: Callable[..., Any], given: dict[str, Any], also: Iterable[str] = ()
) -> None:
    """Require known names and every needed one. `also` are keys that a misspelling may mean."""
    parameters = inspect.signature(function).parameters
    if all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
        for name in given:
            one_of(f"parameter of {function.__name__}", name, [*parameters, *also])
    for name, each in parameters.items():
        if (
            each.default is each.empty
            and name not in given
            and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ):
            raise ValueError(f"{function.__name__} needs a value for {name}")


def listing() -> str:
    """Every agent and family, with its parameters' defaults and its first line of help."""
    lines = []
    for title, known in (("Agents", AGENTS), ("MDPs", FAMILIES)):
        lines.append(f"{title}:")
        for name, function in sorted(known.items()):
            parameters = inspect.signature(function).parameters.values()
            shown = (
                p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in parameters
            )
            lines += [
                f"  {name}({', '.join(shown)})",
                f"      {str(inspect.getdoc(function)).splitlines()[0]}",
            ]
        if known is AGENTS:
            lines += [
                "  Doubling(agent, expected=False)",
                "      Set doubling = true on any agent.",
                "  Restarting(agent, period)",
                "      Set restart_period on any agent.",
                "  WarmStart(agent, state)",
                '      Set warm_start = "module:name" on any agent.',
                "",
            ]
    return "\n".join([*lines, "", "An MDP may also be a file, or gymnasium:ID."])
