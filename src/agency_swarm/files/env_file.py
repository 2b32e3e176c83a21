"""Load the `.env` file of the working directory or its nearest ancestor."""

from pathlib import Path

from dotenv import find_dotenv, load_dotenv

from .documents import open_text


def load_env_file() -> None:
    """Set the variables that are unset. Raise ValueError if the file is not Unicode text."""
    path = find_dotenv(usecwd=True)
    if path:
        with open_text(Path(path)) as stream:
            load_dotenv(stream=stream, override=False)
