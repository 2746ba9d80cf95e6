"""What the command prints and writes. It imports the heavy libraries only when it must."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import qlucb_jax as ql
from qlucb_jax._checks import in_bytes

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_CERTIFIED = """\
The certified c1 = 1/√2 is the one that the theorem covers. Its bonus is so large that regret can
stay linear for millions of episodes: that is the algorithm, not a bug. Much smaller constants,
such as --c1 0.002, learn sooner and have no guarantee."""


def show(results: "xr.Dataset", out: Path | None) -> None:
    """Print the summary and, with `out`, save it and a plot beside the results."""
    from qlucb_jax.sweep.store.files import RESULTS, write_ours
    from qlucb_jax.sweep.store.folder import folder_for

    variable, pool = ql.report.headline(results)
    attrs = results.attrs
    typer.echo(
        f"{attrs['episodes']:,} episodes on {attrs['device']}"
        + (f", shard {attrs['shard']}" if "shard" in attrs else "")
    )
    if variable:
        summary = ql.stats.summary(results, variable, pool=pool)
        shown = summary.filter(regex="^(runs|mean|se$|median)|^(q5|q95|cvar95)$")
        typer.echo(f"Final {variable}{', over all MDPs' * pool}. Brackets hold 95% intervals.\n")
        typer.echo(ql.stats.to_text(shown) + "\n")
    if variable == "regret" and results.sizes["episode"] > 2 and _certified_is_linear(results):
        typer.echo(_CERTIFIED + "\n")
    if out is None:
        typer.echo("Nothing was saved: pass --out FOLDER for the results and a plot.")
        return
    folder = folder_for(out, attrs.get("shard"))
    if not variable:
        typer.echo(f"Wrote {folder / RESULTS}")
        return
    table = write_ours(folder / "summary.csv", _table(summary))
    plot = write_ours(folder / "regret.png", _plot(results, variable))
    typer.echo(f"Wrote {folder / RESULTS}, {table.name} and the plot {plot}")
    _say_if_renamed(table, "summary.csv")
    _say_if_renamed(plot, "regret.png")


def show_sizes(arguments: dict[str, Any]) -> None:
    from qlucb_jax import engine
    from qlucb_jax.sweep.execute.tasks import batches
    from qlucb_jax.sweep.plan.experiment import define

    machine = engine.survey(arguments.pop("device"))
    planned = define(**arguments)
    outline = planned.outline
    shapes = [batch.shape for batch in batches(planned, machine)]
    working = max(shape.bytes * max(machine.slots // shape.slots, 1) for shape in shapes)
    agents, mdps, seeds = outline.shape
    typer.echo(f"runs:    {outline.runs:,} ({agents:,} agents x {mdps:,} MDPs x {seeds:,} seeds)")
    typer.echo(f"steps:   {outline.steps(outline.episodes):,}")
    typer.echo(
        f"memory:  about {in_bytes(working)} for tiles on {machine.name}, besides the result"
    )
    typer.echo(f"result:  {in_bytes(outline.bytes)} at {len(outline.record):,} recorded episodes")
    outline.require_room()


def show_status(folder: Path) -> None:
    from qlucb_jax.cli import standing
    from qlucb_jax.sweep.store import status

    typer.echo(standing.describe(status.read(folder), folder))


def write_report(source: Path, *, prefers_latest: bool) -> None:
    """An unfinished sweep's page has a name of its own, so it never passes for the final one."""
    from qlucb_jax.cli import standing
    from qlucb_jax.sweep.store import files, status

    if source.is_file():
        _write_page(source.parent / "report.html", _page(ql.load(source), source))
        return
    found = status.read(source)
    brief = standing.in_brief(found)
    wants_latest = prefers_latest or found.stage == "running" or not found.has_finished_call
    if found.stage != "finished" and wants_latest:
        if not found.has_recorded_episode:
            fix = "let it run on" if found.stage == "running" else "run it again"
            raise ValueError(f"{source} holds no recorded episode yet ({brief}): {fix}")
        title = f"{source.resolve().name} (unfinished: {brief})"
        page = ql.report.to_html(ql.load(source, partial=True), title)
        typer.echo(f"The sweep is unfinished: {brief}.")
        _write_page(source / files.UNFINISHED_REPORT, page.encode())
        return
    _write_page(source / "report.html", _page(ql.load(source), source))
    if found.stage == "finished":
        files.remove_summaries(source, files.UNFINISHED_REPORTS)
    else:
        typer.echo(f"That is the last call that finished. For the latest ({brief}), add --partial.")


def claim_summary_of_format_1(out: Path) -> None:
    """Format 1 kept no receipts. The table is the command's own if the results make it again."""
    from qlucb_jax.sweep.store import files, format_1
    from qlucb_jax.sweep.store.folder import shards_in

    for folder in (out, *shards_in(out)):
        if format_1.results_sizes(folder) and not files.is_ours(folder / "summary.csv"):
            results = ql.load(folder / files.RESULTS)
            variable, pool = ql.report.headline(results)
            if variable:
                summary = ql.stats.summary(results, variable, pool=pool)
                files.claim(folder / "summary.csv", _table(summary.drop(columns=["sd", "se"])))


def _table(summary: "pd.DataFrame") -> bytes:
    return ql.stats.to_csv(summary).encode()


def _plot(results: "xr.Dataset", variable: str) -> bytes:
    from qlucb_jax.report.page import png

    return png(ql.plot.regret(results, variable))


def _page(results: "xr.Dataset", source: Path) -> bytes:
    return ql.report.to_html(results, source.resolve().name).encode()


def _write_page(path: Path, page: bytes) -> None:
    from qlucb_jax.sweep.store.files import write_ours

    written = write_ours(path, page)
    typer.echo(f"Wrote {written}")
    _say_if_renamed(written, path.name)


def _say_if_renamed(path: Path, usual: str) -> None:
    if path.name != usual:
        typer.echo(f"{usual} was left as it is, since it is not as qlucb wrote it.")


def _certified_is_linear(results: "xr.Dataset") -> bool:
    if "c1" not in results.coords:
        return False
    is_certified = (results["c1"].values >= ql.theory.C1).reshape(results.sizes["agent"], -1).any(1)
    if not is_certified.any():
        return False
    growth = ql.stats.exponent(results.isel(agent=is_certified), since=1, pool=True)
    return bool(growth["still_linear"].any())
