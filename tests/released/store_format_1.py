"""Write format-1.zip. Run it in a checkout of commit f108724, with this folder on the path."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import cases

import qlucb_jax as ql


def store(root, name, options, shards=(None,)):
    for shard in shards:
        cases.run(root / name, **options, shard=shard)
    ql.load(root / name).to_netcdf(root / f"{name}.stored.nc", engine="h5netcdf")
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(root / name, Path(scratch) / name)
        for shard in shards:
            cases.run(copy, **options, shard=shard, episodes=cases.CONTINUED)
        ql.load(copy).to_netcdf(root / f"{name}.continued.nc", engine="h5netcdf")


def store_unfinished(root):
    with (
        mock.patch("qlucb_jax.sweep.runners.CHECKPOINT_SECONDS", 0),
        mock.patch("qlucb_jax.sweep.store.FLUSH_SECONDS", 0),
        mock.patch("qlucb_jax.sweep.pace.CALL_SECONDS", 0.001),
        mock.patch.object(os, "fsync", side_effect=[None] * 9 + [KeyboardInterrupt] * 9),
        contextlib.suppress(KeyboardInterrupt),
    ):
        cases.run(root / "unfinished", **cases.UNFINISHED)
    ql.load(root / "unfinished", partial=True).to_netcdf(root / "unfinished.stored.nc")
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(root / "unfinished", Path(scratch) / "unfinished")
        cases.run(copy, **cases.UNFINISHED).to_netcdf(root / "unfinished.continued.nc")


def store_command(root):
    for words in (cases.COMMAND, "report"):
        command = [sys.executable, "-m", "qlucb_jax", *words.split(), root / "command"]
        subprocess.run(command, check=True)


def store_manual(root):
    pages = ("README.md", "docs/reference.md", "docs/extending.md")
    programs = {page: cases.programs_in(Path(page)) for page in pages}
    manual = {"programs": programs, "numbers": cases.manual_numbers(programs)}
    (root / "manual.json").write_text(json.dumps(manual))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name, options in (cases.BUILT_IN | cases.OWN_CODE).items():
            store(root, name, options)
        store(root, "shards", {"agents": cases.HOEFFDING}, shards=[(0, 2), (1, 2)])
        store_unfinished(root)
        store_command(root)
        store_manual(root)
        shutil.make_archive(str(Path(__file__).with_name("format-1")), "zip", root)
