"""Experiment files: TOML that becomes the arguments of `run`."""

import difflib
import itertools
import sys
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any, Literal

import pydantic

from qlucb_jax import agents, mdps
from qlucb_jax._checks import one_of
from qlucb_jax.agents import naming
from qlucb_jax.cli import catalogue


class _Entry(pydantic.BaseModel, extra="allow", strict=True):
    """Its other keys are parameters, and a list of values makes a grid."""

    name: str
    label: str | None = None

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class _AgentEntry(_Entry):
    doubling: bool | Literal["expected"] = False
    restart_period: Any = None
    warm_start: str | None = None


class _MDPEntry(_Entry):
    bernoulli: bool = False
    gamma: float | None = None
    reward_sd: float | None = None

    def varied(self, mdp: mdps.MDP) -> mdps.MDP:
        if self.bernoulli:
            mdp = mdps.with_bernoulli_rewards(mdp)
        if self.gamma is not None:
            mdp = mdps.discounted(mdp, self.gamma)
        return mdp if self.reward_sd is None else mdps.with_gaussian_rewards(mdp, self.reward_sd)


class _Experiment(pydantic.BaseModel, strict=True):
    episodes: Any
    seeds: Any
    mdps: list[_MDPEntry]
    agents: list[_AgentEntry] = [_AgentEntry(name="UCBHoeffding")]
    measure: str | list[str] = "regret"
    record: Any = None
    start: Any = None
    device: str | None = None


def read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}") from None


def arguments(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The arguments of `run`. Files and modules are looked for in `folder`."""
    for key in settings:
        one_of("key", key, _Experiment.model_fields)
    try:
        experiment = _Experiment.model_validate(settings)
    except pydantic.ValidationError as error:
        raise ValueError(_explain(error.errors()[0])) from None
    sys.path.append(str(folder.resolve()))
    made_agents = [(entry, agent) for entry in experiment.agents for agent in _agents(entry)]
    made_mdps = [
        (entry, *made)
        for entry in experiment.mdps
        for made in _mdps(entry, folder, experiment.episodes)
    ]
    measures = [experiment.measure] if isinstance(experiment.measure, str) else experiment.measure
    return dict(experiment) | {
        "agents": _labelled(
            [
                (*pair, name)
                for pair, name in zip(
                    made_agents, naming.labels([a for _, a in made_agents]), strict=True
                )
            ]
        ),
        "mdps": _labelled(made_mdps),
        "measure": [_own_code("measure", name) for name in measures],
        "start": _start(experiment.start, [mdp for _, mdp, _ in made_mdps]),
    }


def _explain(error: Any) -> str:
    where = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"])
    if error["type"] != "missing":
        return f"{where}: {error['msg']}, got {error['input']!r}"
    near = difflib.get_close_matches(
        error["loc"][-1], error["input"].keys() - _Experiment.model_fields.keys()
    )
    if near:
        return f"unknown key {near[0]!r}: did you mean {error['loc'][-1]!r}?"
    return f"{where} is missing: set it in the file or by an option"


def _agents(entry: _AgentEntry) -> list[agents.Agent]:
    agent_class = catalogue.find("agent", entry.name, catalogue.AGENTS)
    parameters = entry.parameters
    for name, given in parameters.items():
        if name == "step_size" or (name == "epsilon" and agent_class is agents.EpsilonGreedy):
            parameters[name] = [_schedule(name, each) for each in _listed(given)]
        else:
            _require_plain(name, given)
    catalogue.check_parameters(agent_class, parameters, _AgentEntry.model_fields)
    made: list[agents.Agent] = naming.grid(agent_class, **parameters)
    if entry.warm_start is not None:
        state = _own_code("warm_start", entry.warm_start)
        made = [agents.WarmStart(each, state() if callable(state) else state) for each in made]
    if entry.doubling:
        made = [agents.Doubling(each, entry.doubling == "expected") for each in made]
    if entry.restart_period is not None:
        made = naming.grid(agents.Restarting, agent=made, period=entry.restart_period)
    return made


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _schedule(name: str, table: Any) -> Any:
    """An optax schedule from its name and arguments, or the user's own as `module:function`."""
    import optax

    if not isinstance(table, dict) or not isinstance(table.get("name"), str):
        return _own_code(name, table)
    options = dict(table)
    make = catalogue.find(
        "schedule",
        options.pop("name"),
        {k: v for k, v in vars(optax).items() if "schedule" in k or "decay" in k},
    )
    catalogue.check_parameters(make, options)
    return make(**options)


def _mdps(entry: _MDPEntry, folder: Path, episodes: Any) -> list[tuple[mdps.MDP, str]]:
    """The entry's MDPs, each with a name that says what varies."""
    make, parameters = _maker(entry.name, folder), entry.parameters
    if make in (mdps.hard_instance, mdps.hard_family):
        parameters.setdefault("episodes", episodes)
    catalogue.check_parameters(make, parameters, _MDPEntry.model_fields)
    axes = {k: v for k, v in parameters.items() if isinstance(v, list) and k != "start"}
    made = []
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        found = make(**parameters | chosen)
        suffix = "".join(f" {k}={v}" for k, v in chosen.items() if k != "model")
        for mdp in found if isinstance(found, list) else [found]:
            made.append((entry.varied(mdp), mdp.name + suffix))
    if not made:
        raise ValueError(f"a list of values for {entry.name} is empty: give it at least one")
    return made


def _maker(name: str, folder: Path) -> Any:
    def file(
        horizon: int | None = None,
        start: Any = None,
        action_axis: int | None = None,
        model: int | str | None = None,
    ) -> mdps.MDP | list[mdps.MDP]:
        path = folder / Path(name).expanduser()
        return mdps.from_file(
            path, horizon=horizon, start=start, action_axis=action_axis, model=model
        )

    def gymnasium(horizon: int, start: Any = None) -> mdps.MDP:
        return mdps.from_gymnasium(name.removeprefix("gymnasium:"), horizon=horizon, start=start)

    if name.startswith("gymnasium:"):
        return gymnasium
    is_file = Path(name).suffix and ":" not in Path(name).name
    return file if is_file else catalogue.find("MDP", name, catalogue.FAMILIES)


def _start(start: Any, made: list[mdps.MDP]) -> Any:
    """The argument `start` of `run`. A state goes by its name, in an MDP that has names."""
    known = {str(label) for mdp in made for label in mdp.labels.states or ()}
    is_code = isinstance(start, str) and ":" in start and start not in known
    if start in (None, "adversarial") or is_code:
        return _own_code("start", start)
    states = _listed(start)
    indices = {tuple(_index(state, mdp) for state in states) for mdp in made}
    if len(indices) > 1:
        raise ValueError(
            f"start {start} is at different positions in the MDPs: set start in each [[mdps]] table"
        )
    return list(indices.pop())


def _index(state: Any, mdp: mdps.MDP) -> Any:
    """A number that is no state's name counts from 0, unless the states have their own numbers."""
    labels = mdp.labels.states or ()
    is_renumbered = any(isinstance(label, int) and label != i for i, label in enumerate(labels))
    if str(state).isdecimal() and str(state) not in labels and not is_renumbered:
        return int(state)
    return mdp.labels.index_of(state) if labels else state


def _labelled(made: list[tuple[Any, Any, str]]) -> dict[str, Any]:
    """Label things by their entry's label, adding their own name if the entry made several."""
    counts = Counter(id(entry) for entry, _, _ in made)
    labels = [
        name
        if entry.label is None
        else entry.label
        if counts[id(entry)] == 1
        else f"{entry.label}: {name}"
        for entry, _, name in made
    ]
    return dict(zip(naming.distinct(labels), (value for _, value, _ in made), strict=True))


def _own_code(kind: str, value: Any) -> Any:
    if not (isinstance(value, str) and ":" in value):
        return value
    found = catalogue.find(kind, value, {})
    return found() if isinstance(found, type) else found


def _require_plain(name: str, value: Any) -> None:
    if isinstance(value, dict):
        raise ValueError(f"{name} must be a value or a list of values, not a table")
