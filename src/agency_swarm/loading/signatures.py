"""A pydantic model of a constructor's parameters."""

import inspect
import sys
from annotationlib import Format
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any, get_type_hints

from griffe import Docstring, DocstringSectionParameters
from pydantic import BaseModel, ConfigDict, Field, create_model

from agency_swarm.keywords import reject_unknown

_CONFIG = ConfigDict(arbitrary_types_allowed=True, protected_namespaces=(), serialize_by_alias=True)


def class_init_to_pydantic_model(
    cls: type,
    model_name: str | None = None,
    include: Collection[str] | None = None,
    exclude: Collection[str] | None = None,
) -> type[BaseModel]:
    """Return `{Class}Schema`, with each parameter's type, default and text under `Args:`."""
    signature = inspect.signature(cls, annotation_format=Format.FORWARDREF)
    parameters = {
        name: parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    reject_unknown(cls.__name__, [*(include or ()), *(exclude or ())], parameters)
    described = _descriptions(cls.__doc__) | _descriptions(cls.__init__.__doc__)
    fields: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if (include is None or name in include) and name not in (exclude or ()):
            default = ... if parameter.default is parameter.empty else parameter.default
            # pydantic refuses these as the names of fields.
            reserved = name.startswith("_") or hasattr(BaseModel, name)
            alias = name if reserved else None
            field = Field(default, alias=alias, description=described.get(name))
            fields[f"{name.lstrip('_')}_" if reserved else name] = _type_of(parameter, cls), field
    if not fields:
        raise ValueError(f"{cls.__name__} has no constructor parameter to make a field of.")
    return create_model(model_name or f"{cls.__name__}Schema", __config__=_CONFIG, **fields)


def _type_of(parameter: inspect.Parameter, cls: type) -> Any:
    if parameter.annotation is parameter.empty:
        return Any
    # One at a time, so that a name imported only for type checkers spoils only its own.
    holder = SimpleNamespace(__annotations__={"type": parameter.annotation})
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    module = sys.modules.get(owner.__module__)
    try:
        hint = get_type_hints(holder, vars(module) if module else {}, include_extras=True)["type"]
    except NameError:
        return Any
    # The hint's own classes can hold such names too.
    trial = create_model("Trial", __config__=_CONFIG, value=(hint, ...))
    return hint if trial.__pydantic_complete__ else Any


def _descriptions(docstring: str | None) -> dict[str, str]:
    # The parser sees a section only after a summary and a blank line.
    text = inspect.cleandoc(docstring or "").replace("Args:\n", "\nArgs:\n")
    sections = Docstring(f"Summary.\n\n{text}").parse("google", warnings=False)
    return {
        parameter.name: " ".join(parameter.description.split())
        for section in sections
        if isinstance(section, DocstringSectionParameters)
        for parameter in section.value
    }
