"""Show the model a local image or PDF."""

from pathlib import Path

from agents import ToolOutputFileContent, ToolOutputImage
from pydantic import Field

from agency_swarm.tools.outputs import (
    IMAGE_TYPES,
    tool_output_file_from_path,
    tool_output_image_from_path,
)
from agency_swarm.tools.owner import get_owner

from .mount import check_access
from .workspace import StatefulTool

_LARGEST = 20 * 2**20
_MOST_LISTED = 100


class LoadFileAttachment(StatefulTool):
    """Look at a local image or PDF."""

    path: str = Field(description="The file's path.")

    def run(self) -> ToolOutputImage | ToolOutputFileContent | str:
        file = self._resolve_path(self.path)
        kind = file.suffix.lower()
        try:
            check_access(file, get_owner(self.context))
            if not file.is_file():
                return f"File not found: {file}\n{_listing(file if file.is_dir() else file.parent)}"
            if kind != ".pdf" and kind not in IMAGE_TYPES:
                return f"Error: {file.name} is not one of: {', '.join(IMAGE_TYPES)}, .pdf."
            if not 0 < (size := file.stat().st_size) <= _LARGEST:
                return f"Error: {file.name} has {size:,} bytes. It must have 1 to {_LARGEST:,}."
            load = tool_output_file_from_path if kind == ".pdf" else tool_output_image_from_path
            return load(file)
        except OSError as error:
            return f"Error: {error}"


def _listing(folder: Path) -> str:
    if not folder.is_dir():
        return f"There is no folder {folder} either."
    names = sorted(entry.name for entry in folder.iterdir())
    more = [f"and {len(names) - _MOST_LISTED:,} more"] if len(names) > _MOST_LISTED else []
    return "\n- ".join([f"{folder} holds:", *(names[:_MOST_LISTED] or ["nothing"]), *more])
