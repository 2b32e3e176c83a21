"""Importing the package loads `.env` in any Unicode encoding."""

import subprocess
import sys

import pytest


def import_package(directory, encoding):
    (directory / ".env").write_text("SHOP_NAME=Café\r\nSHOP_ID=7\r\n", encoding=encoding)
    source = "import os, agency_swarm; print(ascii(os.getenv('SHOP_NAME')))"
    command = [sys.executable, "-c", source]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_file_is_loaded(encoding, tmp_path):
    assert import_package(tmp_path, encoding).stdout.strip() == ascii("Café")


def test_code_page_error_names_the_file_and_the_fix(tmp_path):
    last_line = import_package(tmp_path, "cp1252").stderr.splitlines()[-1]
    assert last_line == f"ValueError: {tmp_path / '.env'} is not utf-8 text. Save it as UTF-8."
