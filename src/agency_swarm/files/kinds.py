"""Which of OpenAI's features reads which kind of file."""

from pathlib import PurePath

from agents import UserError

IMAGES = frozenset({"gif", "jpeg", "jpg", "png"})
SEARCHABLE = frozenset({"doc", "docx", "go", "md", "pdf", "pptx", "tex", "txt"})
_DATA = frozenset({"csv", "json", "pkl", "tar", "xlsx", "xml", "zip"})
_CODE = frozenset({"c", "cpp", "cs", "css", "html", "java", "js", "php", "py", "rb", "sh", "ts"})
IN_FOLDER = IMAGES | SEARCHABLE | _DATA | _CODE
IN_MESSAGE = IN_FOLDER - {"go"}


def extension_of(name: str, allowed: frozenset[str]) -> str:
    extension = PurePath(name).suffix[1:].lower()
    if extension not in allowed:
        raise UserError(
            f"The provider cannot read {name}. Remove it, or convert it to one of: "
            f"{', '.join(sorted(allowed))}."
        )
    return extension
