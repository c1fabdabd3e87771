"""`ccrwatch inspect`"""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from ccrwatch.ingest import codes
from ccrwatch.ingest.ccr.files import CcrFile
from ccrwatch.ingest.ccr.header import MAGIC
from ccrwatch.ingest.ccr.layout import Layout
from ccrwatch.ingest.ccr.proposal import propose_layout
from ccrwatch.ingest.ccr.survey import Survey, survey
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.times import format_time
from ccrwatch.worker.cli.history_options import PATH, layout_option
from ccrwatch.worker.files import check_writable, replacing

_CODE_GROUPS = {
    "bins": range(codes.FIRST_BIN, codes.LAST_BIN + 1),
    "top values": range(codes.FIRST_TOP_VALUE, codes.LAST_TOP_VALUE + 1),
    "spare": range(codes.FIRST_SPARE, codes.LAST_SPARE + 1),
} | {codes.describe_code(code): [code] for code in (codes.EMPTY, *range(codes.VIRTUAL_CLASS, codes.CODES))}


@click.command()
@click.argument("file", type=PATH)
@layout_option
@click.option(
    "--layout-out", type=PATH, help="Write the file's layout here; propose one if it has no header."
)
def command(file: Path, layout: Layout | None, layout_out: Path | None) -> None:
    """Describe a .ccr file or a model. Exits with 1 if any record is faulty."""
    with file.open("rb") as stream:
        start = stream.read(32)
    if start.startswith(b"\x84") and b"ccrwatch-model" in start:
        from ccrwatch.worker.jobs.model_files import describe_model

        if layout_out:
            raise InputError(f"{file}: a model; --layout-out needs a .ccr file")
        click.echo(describe_model(file))
        return
    if layout_out:
        check_writable(layout_out, [file])
        is_proposed = layout is None and not start.startswith(MAGIC)
        layout = propose_layout(file) if is_proposed else CcrFile(file, layout).layout
        with replacing(layout_out) as scratch:
            scratch.write_text(layout.to_toml(), encoding="utf-8")
        if is_proposed:
            click.echo(
                f"{layout_out}: a proposal. Check the id and times, and set zone and recipe.", err=True
            )
    records = CcrFile(file, layout)
    found = survey(records)
    for name, value in _facts(records, found):
        click.echo(f"{name:<10}{value}")
    if found.first_fault:
        raise InputError(f"{file}: {found.first_fault}")


def _facts(file: CcrFile, found: Survey) -> Iterator[tuple[str, str]]:
    layout = file.layout
    ending = f", terminator {layout.terminator!r}" if layout.terminator else ""
    yield "recipe", layout.recipe
    yield (
        "records",
        f"{file.records:,} of {layout.record_bytes:,} bytes, after a header of {layout.header_bytes:,}",
    )
    yield "layout", f"id of {layout.id_bytes} bytes, time as {layout.time_format} in {layout.zone}{ending}"
    if found.span_ms is None:
        yield "slots", f"{layout.slots:,}"
    else:
        used = len(np.trim_zeros(found.code_counts[:, codes.FIRST_BIN :].sum(axis=1), "b"))
        counts = found.code_counts[: max(used, 1)]
        constant = int((np.count_nonzero(counts[:used], axis=1) == 1).sum())
        order = f"{found.out_of_order:,} out of order" if found.out_of_order else "in order"
        shares = {name: counts[:, list(group)].sum() / counts.sum() for name, group in _CODE_GROUPS.items()}
        yield "slots", f"{layout.slots:,}: {used:,} in use, {constant:,} of them constant"
        yield "first id", str(found.first_id)
        yield "times", f"{' to '.join(map(format_time, found.span_ms))}, {order}"
        yield "codes", ", ".join(f"{name} {100 * share:.3g}%" for name, share in shares.items() if share)
    yield "faults", ", ".join(f"{count:,} {fault}" for fault, count in found.faults.items()) or "none"
