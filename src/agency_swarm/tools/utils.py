"""A documented import path."""

from .openapi import validate_openapi_spec
from .outputs import (
    tool_output_file_from_file_id,
    tool_output_file_from_path,
    tool_output_file_from_url,
    tool_output_image_from_file_id,
    tool_output_image_from_path,
)

__all__ = [
    "tool_output_file_from_file_id",
    "tool_output_file_from_path",
    "tool_output_file_from_url",
    "tool_output_image_from_file_id",
    "tool_output_image_from_path",
    "validate_openapi_spec",
]
