"""The page's addresses, and what all of them share."""

from __future__ import annotations

from confluent_kafka import KafkaException
from flask import Flask, Response, g, jsonify, render_template, request
from flask.typing import RouteCallable
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.casebook.deciding import AlreadyDecidedError, NotSavedError
from ccrwatch.worker.casebook.entries import State
from ccrwatch.worker.reports.pages import FILTERS
from ccrwatch.worker.review import wording
from ccrwatch.worker.review.access import Access
from ccrwatch.worker.review.missed import MAX_REQUEST_BYTES, TOO_LARGE, MissedFraud
from ccrwatch.worker.review.queue import Queue
from ccrwatch.worker.review.results import Results
from ccrwatch.worker.review.reviewing import Reviewing


def create_app(book: Book, access: Access) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    reviewing, missed, results = Reviewing(book), MissedFraud(book), Results(book)
    queue = Queue(book, reviewing)
    routes: dict[str, RouteCallable] = {
        "GET /": queue.page,
        "GET /rows": queue.rows,
        "GET /reviews.csv": queue.export,
        "GET /review": reviewing.review,
        "GET /values": reviewing.values,
        "POST /verdict": reviewing.verdict,
        "GET /missed": missed.page,
        "POST /missed": missed.submit,
        "GET /results": results.page,
        "GET /figures": results.figures,
        "GET /report.html": results.export,
        "GET /status": lambda: _status(book),
    }
    for route, view in routes.items():
        method, path = route.split()
        app.add_url_rule(path, route, view, methods=[method])

    @app.before_request
    def admit() -> None:
        g.analyst = access.admit(request)

    app.after_request(lambda response: access.seal(request, response))
    app.context_processor(lambda: {"status": _status(book)})
    app.register_error_handler(HTTPException, _refusal)
    for kind in (InputError, KafkaException, TimeoutError):
        app.register_error_handler(kind, lambda error: _failure(error, book))
    _prepare_templates(app, book, access)
    return app


def _prepare_templates(app: Flask, book: Book, access: Access) -> None:
    templates = app.jinja_env
    templates.undefined, templates.trim_blocks, templates.lstrip_blocks = StrictUndefined, True, True
    templates.filters |= FILTERS | {
        "clock": lambda time_ms, seconds=False: wording.clock(time_ms, book.zone, seconds),
        "shown": lambda alert: wording.shown(alert, book.recipes),
        "score": wording.score,
        "highest_score": wording.highest_score,
        "finding": wording.finding,
        "sentence": wording.sentence,
    }
    templates.globals |= {"book": book, "may_choose_name": not access.proxies}
    for name in templates.list_templates():  # now, so that the first answer is as quick as the rest
        templates.get_template(name)


def _status(book: Book) -> dict[str, object]:
    """Every page asks each second, and renews what it shows when the stamp has changed."""
    trouble = book.trouble and wording.sentence(book.trouble)
    return {
        "stamp": f"{book.writer_id}-{book.version}-{book.is_loaded}-{bool(trouble)}",
        "is_loaded": book.is_loaded,
        "trouble": trouble,
        "open": book.totals().states[State.OPEN],
    }


def _refusal(error: HTTPException) -> tuple[Response, int]:
    """Plain text, since whoever is refused may not load a style sheet either."""
    text = TOO_LARGE if isinstance(error, RequestEntityTooLarge) else error.description
    return Response(f"{text}\n", mimetype="text/plain"), error.code or 500


def _failure(error: Exception, book: Book) -> tuple[Response | str, int]:
    if isinstance(error, AlreadyDecidedError):
        text, code = wording.decided_first(error.verdict, book.zone), 409
    else:
        is_users = isinstance(error, InputError) and not isinstance(error, NotSavedError)
        text, code = wording.sentence(wording.cause(error)), 400 if is_users else 503
    if request.accept_mimetypes.best == "text/html":
        return render_template("error.html", problem=text), code
    return jsonify(problem=text), code
