"""Keep the log records of a request that names a log, until its client collects them."""

import hashlib
import json
import logging
import re
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

from fastapi import Request, Response
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from agency_swarm.history.items import Item, encode
from agency_swarm.integrations.auth import UNNAMED, Access, caller_of, named, route_path
from agency_swarm.integrations.errors import Refused, logger

from .responses import json_response

_LOG_ID = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,127}")
_file: ContextVar[Path | None] = ContextVar("log_file", default=None)


class LogBody(BaseModel):
    log_id: str = ""


class _ToRequestFile(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Merely being installed would silence Python's own printing of warnings.
        printer = logging.lastResort
        if printer and logging.root.handlers == [self] and record.levelno >= printer.level:
            printer.handle(record)
        if file := _file.get():
            try:
                _append(file, record)
            except Exception:
                self.handleError(record)


_HANDLER = _ToRequestFile()


class Logs:
    def __init__(self, folder: str | Path) -> None:
        self._folder = Path(folder).resolve()
        logging.root.addHandler(_HANDLER)

    def middleware(self, app: ASGIApp, access: Access) -> ASGIApp:
        async def log(scope: Scope, receive: Receive, send: Send) -> None:
            id = scope["type"] == "http" and Headers(scope=scope).get("x-agency-log-id")
            # Anyone can reach a public path, and could fill the disk.
            if not id or access.is_public(route_path(scope)) or caller_of(scope) == UNNAMED:
                return await app(scope, receive, send)
            try:
                file = self._file_of(id, scope)
            except Refused as refusal:
                return await refusal(scope, receive, send)
            line = f"{scope['method']} {scope['path']}"
            _append(file, logger.makeRecord(logger.name, logging.INFO, __file__, 0, line, (), None))
            token = _file.set(file)
            try:
                return await app(scope, receive, send)
            finally:
                _file.reset(token)

        return log

    def get_logs(self, request: Request, body: LogBody) -> Response:
        """Return the records of requests sent with this `x-agency-log-id`, and delete them."""
        file = self._file_of(body.log_id, request.scope)
        try:
            lines = file.read_bytes().splitlines()
            file.unlink()
        except FileNotFoundError:
            raise Refused(404, "There is no such log.") from None
        return json_response([json.loads(line) for line in lines])

    def _file_of(self, id: str, scope: Scope) -> Path:
        folder = self._folder
        if caller := named(caller_of(scope)):
            folder /= hashlib.sha256(caller.encode()).hexdigest()[:32]
        if not _LOG_ID.fullmatch(id) or (file := folder / f"{id}.jsonl").is_symlink():
            raise Refused(400, "A log's id is 1 to 128 ASCII letters, digits, '_', '-' or '.'.")
        return file


def _append(file: Path, record: logging.LogRecord) -> None:
    details: Item = {
        "timestamp": datetime.fromtimestamp(record.created, UTC).isoformat(),
        "level": record.levelname,
        "location": {"file": record.filename, "function": record.funcName, "line": record.lineno},
    }
    if record.exc_info and (error := record.exc_info[1]):
        lines = traceback.format_exception(error)
        details["exception"] = {
            "type": type(error).__name__,
            "message": str(error),
            "traceback": lines,
        }
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with file.open("ab") as log:
        log.write(encode({"message": record.getMessage(), "details": details}) + b"\n")
