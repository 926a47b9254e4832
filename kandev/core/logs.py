import json
import logging
import traceback
from typing import Any

from kandev.core.outages import outage_behind

STOCK = {*vars(logging.makeLogRecord({})), "message", "asctime", "request"}


class FieldsFormatter(logging.Formatter):
    """Appends a record's `extra` as key=value. Values are quoted, so a caller's text cannot forge a line."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        fields = (f"{key}={json.dumps(value, default=str)}" for key, value in vars(record).items() if key not in STOCK)
        return " ".join([super().formatMessage(record), *fields])

    def formatException(self, ei: Any) -> str:  # noqa: N802
        # Every loop meets a full disk every few seconds, and their tracebacks would take what room is left.
        if outage_behind(error := ei[1]):
            return traceback.format_exception_only(error.__cause__ or error)[0].rstrip()
        return super().formatException(ei)
