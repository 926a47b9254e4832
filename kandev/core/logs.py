import json
import logging

STOCK = {*vars(logging.makeLogRecord({})), "message", "asctime", "request"}


class FieldsFormatter(logging.Formatter):
    """Appends a record's `extra` as key=value. Values are quoted, so a caller's text cannot forge a line."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        fields = (f"{key}={json.dumps(value, default=str)}" for key, value in vars(record).items() if key not in STOCK)
        return " ".join([super().formatMessage(record), *fields])
