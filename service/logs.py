"""One JSON object for each line of a worker's log, on standard error."""

import logging

from pythonjsonlogger.json import JsonFormatter


def use_json_logs() -> None:
    handler = logging.StreamHandler()
    renamed = {"levelname": "level", "name": "logger"}
    formatter = JsonFormatter(
        "%(levelname)s %(name)s %(message)s", rename_fields=renamed, timestamp=True
    )
    handler.setFormatter(formatter)
    logging.root.handlers = [handler]
    for name in ("protolens", "bentoml"):
        logging.getLogger(name).handlers = []
        logging.getLogger(name).propagate = True
    logging.getLogger("protolens").setLevel(logging.INFO)
