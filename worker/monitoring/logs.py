"""One JSON object a line, on standard error."""

import json
import logging
import threading

from ccrwatch.ingest.times import format_time

_STANDARD = {*vars(logging.makeLogRecord({})), "message"}


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(int(record.created * 1000)),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def _log_dead_thread(death: threading.ExceptHookArgs) -> None:
    logging.getLogger("ccrwatch").error("a thread failed", exc_info=death.exc_value)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    # Libraries only warn: the registry's HTTP client would log each address, with any password in it.
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("ccrwatch").setLevel(logging.INFO)
    logging.getLogger("ccrwatch.librdkafka").setLevel(logging.DEBUG)  # it says more only with `-X debug=`
    logging.captureWarnings(True)
    threading.excepthook = _log_dead_thread
