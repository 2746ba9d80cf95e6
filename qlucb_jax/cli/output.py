"""What the command prints and writes. It imports the heavy libraries only when it must."""

from pathlib import Path
from typing import Any

import typer

import qlucb_jax as ql
from qlucb_jax._checks import in_bytes

_CERTIFIED = """\
The certified c1 = 1/√2 is the one that the theorem covers. Its bonus is so large that regret can
stay linear for millions of episodes: that is the algorithm, not a bug. Much smaller constants,
such as --c1 0.002, learn sooner and have no guarantee."""


def show(results: Any, out: Path | None) -> None:
    """Print the summary and, with `out`, save it and a plot beside the results."""
    from qlucb_jax.report.page import png
    from qlucb_jax.sweep.folder import write_atomically
    from qlucb_jax.sweep.store import folder_for

    variable, pool = ql.report.headline(results)
    folder, attrs = out and folder_for(out, results.attrs.get("shard")), results.attrs
    typer.echo(
        f"{attrs['episodes']:,} episodes on {attrs['device']}"
        + (f", shard {attrs['shard']}" if "shard" in attrs else "")
    )
    if variable:
        summary = ql.stats.summary(results, variable, pool=pool)
        shown = summary.filter(regex="^(runs|mean|median)|^(q5|q95|cvar95)$")
        typer.echo(f"Final {variable}{', over all MDPs' * pool}, with 95% intervals:\n")
        typer.echo(ql.stats.readable(shown).to_string(index=False) + "\n")
        if folder:
            write_atomically(folder / "summary.csv", ql.stats.to_csv(summary).encode())
            write_atomically(folder / "regret.png", png(ql.plot.regret(results, variable)))
    if variable == "regret" and results.sizes["episode"] > 2 and _certified_is_linear(results):
        typer.echo(_CERTIFIED + "\n")
    if folder:
        typer.echo(
            f"Wrote {folder / 'results.nc'}"
            + (f", summary.csv and the plot {folder / 'regret.png'}" if variable else "")
        )
    else:
        typer.echo("Nothing was saved: pass --out FOLDER for the results and a plot.")


def show_sizes(arguments: dict[str, Any]) -> None:
    from qlucb_jax.sweep import experiment, hardware, tasks

    machine = hardware.survey(arguments.pop("device"))
    planned = experiment.define(**arguments)
    outline, batches = planned.outline, tasks.batches(planned, machine)
    working = max(batch.shape.bytes for batch in batches) * machine.slots
    agents, mdps, seeds = outline.shape
    typer.echo(f"runs:    {outline.runs:,} ({agents:,} agents x {mdps:,} MDPs x {seeds:,} seeds)")
    typer.echo(f"steps:   {planned.steps:,}")
    typer.echo(
        f"memory:  about {in_bytes(working)} for tiles on {machine.name}, besides the result"
    )
    typer.echo(f"result:  {in_bytes(outline.bytes)} at {len(outline.record):,} recorded episodes")
    outline.require_room()


def write_report(results: Any, source: Path) -> None:
    from qlucb_jax.sweep.folder import write_atomically

    path = (source if source.is_dir() else source.parent) / "report.html"
    write_atomically(path, ql.report.to_html(results, source.resolve().name).encode())
    typer.echo(f"Wrote {path}")


def _certified_is_linear(results: Any) -> bool:
    if "c1" not in results.coords:
        return False
    is_certified = (results["c1"].values >= ql.theory.C1).reshape(results.sizes["agent"], -1).any(1)
    if not is_certified.any():
        return False
    growth = ql.stats.exponent(results.isel(agent=is_certified), since=1, pool=True)
    return bool(growth["still_linear"].any())
