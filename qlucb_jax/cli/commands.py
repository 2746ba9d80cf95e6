"""Parse the command line, then make one call."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import jax
import typer
from typer import Argument, Option

import qlucb_jax as ql
from qlucb_jax.cli import catalogue, experiment_file, output, values

app = typer.Typer(
    help="Exact regret of Q-learning with UCB and its rivals.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"qlucb {ql.__version__} (JAX {jax.__version__})")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool,
        Option(
            "--version", help="Show the version and exit.", callback=_show_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Its callback does all the work of --version."""


@app.command()
def demo(out: Annotated[Path, Option(help="The folder for results.")] = Path("qlucb-demo")) -> None:
    """Run RiverSwim with the certified c1 and with three that learn."""
    with _one_line_errors():
        agents = {f"c1 = {c1}": ql.agents.UCBHoeffding(c1) for c1 in (0.0005, 0.002, 0.01)}
        agents["c1 = 1/√2 (certified)"] = ql.agents.UCBHoeffding()
        _keep_compilations()
        output.claim_summary_of_format_1(out)
        output.show(ql.run(agents, ql.mdps.river_swim(), episodes=10_000, seeds=512, out=out), out)


@app.command()
def run(
    experiment: Annotated[Path | None, Argument(help="A TOML file. Options override it.")] = None,
    mdp: Annotated[
        str | None, Option(help="A family, a file of arrays or a table, or gymnasium:ID.")
    ] = None,
    horizon: Annotated[int | None, Option(help="The steps in an episode of --mdp.")] = None,
    mdp_set: Annotated[list[str] | None, Option(help="NAME=VALUES for --mdp.")] = None,
    agent: Annotated[str | None, Option(help="By default, UCBHoeffding.")] = None,
    c1: Annotated[list[str] | None, Option(help="Its bonus constants, as 0.002,0.01.")] = None,
    delta: Annotated[float | None, Option(help="Its failure probability.")] = None,
    agent_set: Annotated[list[str] | None, Option(help="NAME=VALUES for --agent.")] = None,
    episodes: Annotated[str | None, Option(metavar="K", help="The length of each run.")] = None,
    seeds: Annotated[str | None, Option(help="A count, or a list such as 3,5,8.")] = None,
    measure: Annotated[list[str] | None, Option(help="What to keep, as regret,tables.")] = None,
    record: Annotated[str | None, Option(help="A count, a list of episodes, or all.")] = None,
    start: Annotated[
        str | None, Option(help="States to start from, by name, or adversarial.")
    ] = None,
    device: Annotated[str | None, Option(help="cpu or gpu.")] = None,
    out: Annotated[Path | None, Option(help="The folder to write to, or to resume from.")] = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Run only part I of N.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the sizes and stop.")] = False,
) -> None:
    """Run an experiment, print its summary, and write its results and a plot."""
    with _one_line_errors():
        settings = experiment_file.read(experiment) if experiment else {}
        options = {
            "episodes": episodes,
            "seeds": seeds,
            "record": record,
            "device": device,
            "measure": ",".join(measure) if measure else None,
        }
        settings |= {k: values.parse(k, text) for k, text in options.items() if text is not None}
        if start is not None:
            settings["start"] = values.words(start) if "," in start else start
        if mdp:
            path = str(Path(mdp).absolute()) if Path(mdp).is_file() else mdp
            settings["mdps"] = [{"name": path} | values.assignments(mdp_set, horizon=horizon)]
        elif experiment and (horizon is not None or mdp_set):
            raise ValueError("the file sets its MDPs: edit it, or replace them with --mdp")
        elif not experiment:
            raise ValueError("give --mdp NAME_OR_FILE, or set the MDPs in an experiment file")
        constants = c1 and values.parse_each("c1", c1)
        if (changes := values.assignments(agent_set, c1=constants, delta=delta)) or agent:
            if "agents" in settings and not agent:
                raise ValueError("the file sets its agents: edit it, or replace them with --agent")
            settings["agents"] = [{"name": agent or "UCBHoeffding"} | changes]
        arguments = experiment_file.arguments(settings, experiment.parent if experiment else Path())
        arguments["shard"] = shard and values.shard(shard)
        if dry_run:
            output.show_sizes(arguments)
            return
        _keep_compilations()
        if out:
            output.claim_summary_of_format_1(out)
        with _client(scheduler) as executor:
            output.show(ql.run(**arguments, out=out, executor=executor), out)


@app.command()
def status(folder: Annotated[Path, Argument(help="A folder that `run` writes to.")]) -> None:
    """Say how far a sweep is, and its regret so far. It does not disturb one that is running."""
    with _one_line_errors():
        output.show_status(folder.expanduser())


@app.command()
def report(
    folder: Annotated[Path, Argument(help="A folder that `run` writes to.")],
    partial: Annotated[
        bool, Option("--partial", help="Report a stopped call even if an earlier one finished.")
    ] = False,
) -> None:
    """Write report.html into the folder, or report.unfinished.html for an unfinished sweep."""
    with _one_line_errors():
        output.write_report(folder.expanduser(), prefers_latest=partial)


@app.command("list")
def list_names() -> None:
    """Show the agents and MDPs, with their parameters."""
    typer.echo(catalogue.listing())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    app(prog_name="qlucb")


@contextlib.contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: typer.echo(
                f"warning: {message}", err=True
            )
            yield
    except (ValueError, OSError, ImportError) as error:
        typer.echo(f"error: {' '.join(str(error).split())}", err=True)
        raise typer.Exit(1) from None
    except MemoryError:
        typer.echo("error: out of memory: use fewer seeds, or a smaller record or MDP", err=True)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        typer.echo("stopped: with --out, the same command resumes", err=True)
        raise typer.Exit(130) from None


def _keep_compilations() -> None:
    """The command owns its process, so unlike the library it may set JAX's options."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qlucb_jax"
    if not jax.config.values["jax_compilation_cache_dir"]:
        with contextlib.suppress(OSError):  # a read-only home only costs time
            cache.mkdir(0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(cache))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _client(address: str | None) -> Any:
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    return Client(address)
