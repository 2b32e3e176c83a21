"""Tools that call the operations of an OpenAPI document."""

from .document import validate_openapi_spec
from .tools import tools_in_document, tools_in_schemas_folder

__all__ = ["tools_in_document", "tools_in_schemas_folder", "validate_openapi_spec"]
