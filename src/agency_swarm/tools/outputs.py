"""Images and PDFs as the result of a tool."""

import base64
import logging
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote, urlsplit

from agents import ToolOutputFileContent, ToolOutputImage

from agency_swarm.blocking import run_sync
from agency_swarm.paths import Location

logger = logging.getLogger(__name__)

Detail = Literal["auto", "high", "low"]

# The answers of `mimetypes` depend on the machine, and before Python 3.13 lack WebP.
IMAGE_TYPES = {
    ".bmp": "image/bmp",
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".tif": "image/tiff",
    ".tiff": "image/tiff",
    ".webp": "image/webp",
}
_PDF = "application/pdf"


def tool_output_image_from_path(path: Location, *, detail: Detail = "auto") -> ToolOutputImage:
    file = Path(path).expanduser()
    if (kind := IMAGE_TYPES.get(file.suffix.lower())) is None:
        raise ValueError(
            f"{file.name} has no known image MIME type. Use one of: {', '.join(IMAGE_TYPES)}."
        )
    return ToolOutputImage(image_url=_data_url(kind, file.read_bytes()), detail=detail)


def tool_output_image_from_file_id(file_id: str, *, detail: Detail = "auto") -> ToolOutputImage:
    return ToolOutputImage(file_id=file_id, detail=detail)


def tool_output_file_from_path(
    path: Location, *, filename: str | None = None
) -> ToolOutputFileContent:
    """Show the model a PDF, under the name `filename` if that is given."""
    file = Path(path).expanduser()
    name, content = filename or file.name, file.read_bytes()
    if not name.lower().endswith(".pdf") or (file.suffix.lower() != ".pdf" and not _pdf(content)):
        raise ValueError(
            f"Only a PDF, named *.pdf, can be a tool's file output, not {file.name} as {name!r}. "
            "Return other files as text."
        )
    return ToolOutputFileContent(file_data=_data_url(_PDF, content), filename=name)


def tool_output_file_from_file_id(file_id: str) -> ToolOutputFileContent:
    return ToolOutputFileContent(file_id=file_id)


def tool_output_file_from_url(url: str) -> ToolOutputFileContent:
    """Refer to a file by URL. It blocks, for 20 seconds at most, if the URL ends in `.pdf`.

    Providers refuse a PDF that is served under another content type, so such a one is inlined.
    """
    from agency_swarm.files.fetch import fetch

    try:
        name = PurePosixPath(unquote(urlsplit(url).path)).name
        if name.lower().endswith(".pdf"):
            body = run_sync(fetch(url, max_bytes=10 * 2**20, seconds=20, unless_type=_PDF)).body
            if _pdf(body):
                return ToolOutputFileContent(file_data=_data_url(_PDF, body), filename=name)
    except ValueError as error:
        logger.debug("Leaving the download to the provider. %s", error)
    return ToolOutputFileContent(file_url=url)


def _pdf(content: bytes) -> bool:
    return b"%PDF-" in content[:1024]


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
