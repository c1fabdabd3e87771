"""Report fraud by id or from a chargeback file: first see what matched, and then send it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import BoundedSemaphore
from typing import Any, NamedTuple

from flask import Response, g, render_template, request
from werkzeug.exceptions import RequestEntityTooLarge

from ccrwatch.ingest.context import shown_context
from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.labels import LabelColumns, Labels
from ccrwatch.ingest.labels.labels import parse_confirmed_type
from ccrwatch.ingest.privacy import mask_cards
from ccrwatch.ingest.tables.moments import DateOrder
from ccrwatch.ingest.verdict import Finding, Verdict
from ccrwatch.worker.admin.labelling import publish_verdicts, write_unmatched
from ccrwatch.worker.admin.matching import Matched, match
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.casebook.deciding import NotSavedError
from ccrwatch.worker.casebook.entries import GivenVerdict
from ccrwatch.worker.kafka.messages.cases import HeldRecord

MAX_FILE_BYTES = 10 * 2**20
MAX_REQUEST_BYTES = MAX_FILE_BYTES + 2**16
MAX_ROWS = 100_000
TOO_LARGE = f"The limit is {MAX_FILE_BYTES >> 20} MB. Split the file, or use `ccrwatch label --labels`."

_SEARCHES_AT_ONCE = 2  # each may read the whole input
_DATE_ORDERS: dict[str, DateOrder] = {"day-first": "day-first", "month-first": "month-first"}
_PACKED = (b"\x1f\x8b", b"PAR1")  # gzip and Parquet, which may unpack to any size
_CHOICES = ("id_column", "time_column", "type_column")


class Row(NamedTuple):
    verdict: Verdict  # its id's last
    standing: GivenVerdict | None
    record: HeldRecord | None

    @property
    def context(self) -> dict[str, Any]:
        return shown_context(self.record and self.record.context)

    @property
    def is_news(self) -> bool:
        """A verdict that stands is not sent again, so it keeps its author and its time."""
        verdict, standing, _ = self
        if standing is None:
            return verdict.finding != Finding.WITHDRAWN
        return verdict.finding != standing.finding or verdict.case_type not in ("", standing.case_type)


class MissedFraud:
    """The browser sends its form again for each step, so any process can take any of them."""

    def __init__(self, book: Book) -> None:
        self._book = book
        self._searches = BoundedSemaphore(_SEARCHES_AT_ONCE)
        self._last_match: dict[str, Matched] = {}  # by the form's digest; saves searching again to send

    def page(self) -> str:
        return render_template("missed.html", max_bytes=MAX_FILE_BYTES, too_large=TOO_LARGE)

    def submit(self) -> Response | str:
        if trouble := self._book.trouble or ("" if self._book.is_loaded else "alerts are still being read"):
            raise NotSavedError(f"nothing was sent: {trouble}; try again")
        step, columns = request.form.get("step", "check"), list[str]()
        with TemporaryDirectory(prefix="ccrwatch-") as scratch:
            path = _saved_upload(Path(scratch))
            try:
                with _named_as_uploaded(path):
                    columns = _columns(path) if path else []
                    matched = self._match(path, is_fresh=step == "check")
            except InputError as error:
                return render_template("matched.html", columns=columns, problem=str(error))
            if step == "unmatched":
                write_unmatched(unmatched := Path(scratch, "unmatched.csv"), matched.unmatched)
                return Response(unmatched.read_bytes(), mimetype="text/csv")
        return self._outcome(matched, columns, is_sending=step == "send")

    def _match(self, path: Path | None, is_fresh: bool) -> Matched:
        asked = [request.form.get(name, "") for name in ("ids", "case_type", "date_order", *_CHOICES)]
        digest = _digest([asked, path and path.read_bytes()])
        if not is_fresh and (known := self._last_match.get(digest)):
            return known
        labels = _labels(path) if path else _ids(request.form.get("ids", ""))
        case_type = parse_confirmed_type(request.form.get("case_type", ""))
        if not self._searches.acquire(blocking=False):
            raise InputError("colleagues are searching for other records; try again in a moment")
        try:
            matched = match(self._book.settings, labels, case_type=case_type, cluster=self._book.cluster)
        finally:
            self._searches.release()
        self._last_match = {digest: matched}
        return matched

    def _outcome(self, matched: Matched, columns: list[str], is_sending: bool) -> str:
        book = self._book.catch_up()
        last = {each.id: each for each in matched.verdicts}
        rows = [Row(each, book.standing(key), matched.records.get(key)) for key, each in last.items()]
        news = [row for row in rows if row.is_news]
        # Only what the analyst saw is sent: a colleague's verdict since then changes the plan.
        plan = _digest(sorted((*verdict[:3], standing and standing.offset) for verdict, standing, _ in news))
        is_sent = is_sending and request.form.get("plan") == plan
        if is_sent:
            verdicts, note = [row.verdict for row in news], request.form.get("note", "")
            publish_verdicts(book.settings, verdicts, matched.records, g.analyst, note)
        return render_template(
            "matched.html",
            columns=columns,
            problem="",
            matched=matched,
            rows=sorted(rows, key=lambda row: (not row.is_news, row.standing is None)),
            news=news,
            plan=plan,
            is_sent=is_sent,
            has_changed=is_sending and not is_sent,
            unmatched=[mask_cards(each) for each in sorted({*matched.lost, *matched.reused})],
        )


def _saved_upload(folder: Path) -> Path | None:
    if not (upload := request.files.get("file")):
        return None
    upload.save(path := folder / "upload.csv")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise RequestEntityTooLarge
    if path.read_bytes().startswith(_PACKED):
        raise InputError("the page takes plain CSV; for gzip or Parquet, use `ccrwatch label --labels`")
    return path


@contextmanager
def _named_as_uploaded(path: Path | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if path is None:
            raise
        text = str(error).replace(str(path), request.files["file"].filename or "the file")
        raise InputError(text.replace("pass --date-order", "choose the order of dates")) from None


def _columns(path: Path) -> list[str]:
    from ccrwatch.ingest.tables.table import Table

    return list(Table(path, [request.form.get("id_column") or "id"]).columns)


def _labels(path: Path) -> Labels:
    from ccrwatch.ingest.labels.tables import read_label_table

    id_column, time_column, type_column = (request.form.get(name) or None for name in _CHOICES)
    order = _DATE_ORDERS.get(request.form.get("date_order", ""))
    rows = read_label_table(path, LabelColumns(id_column, time_column, type_column, order))
    labels, read = Labels(), list(islice(rows, MAX_ROWS + 1))
    if len(read) > MAX_ROWS:
        raise InputError(f"{path} has over {MAX_ROWS:,} rows; split it, or use `ccrwatch label --labels`")
    for label in read:
        labels.by_id.setdefault(label.id, []).append(label)
    return labels


def _ids(text: str) -> list[str]:
    if not (ids := re.findall(r"[^\s,;]+", text)):
        raise InputError("give a payment's id, or choose a file")
    return ids


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()
