"""Check the fields of an entry in a file, and say where a mistake is."""

import re
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, Self, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from agency_swarm.keywords import reject_unknown


def _listed(value: object) -> object:
    if isinstance(value, str):
        return [name.strip() for name in re.split("[,;\n]", value) if name.strip()]
    return value


def _with_point(value: object) -> object:
    return value.replace(",", ".") if isinstance(value, str) else value


def _only_digits(value: object) -> object:
    # pydantic would read 4.000 as 4.
    if isinstance(value, str) and not re.fullmatch(r"\d+(\.0)?", value):
        raise ValueError("write a whole number in digits alone, as in 4000")
    return value


Whole = Annotated[int, BeforeValidator(_only_digits)]
Fraction = Annotated[float, BeforeValidator(_with_point)]
"""A number too small for a comma in it to mark thousands."""
Names = Annotated[list[str], BeforeValidator(_listed)]
"""A list, or text with commas as in a table's cell."""


class Fields(BaseModel):
    model_config = ConfigDict(
        coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False
    )
    aliases: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def field_for(cls, key: object) -> str:
        name = re.sub(r"[\s-]+", "_", str(key).strip().casefold())
        return cls.aliases.get(name, name)

    @classmethod
    def given_in(cls, entry: object) -> dict[str, Any]:
        """Return the fields that are not blank, under our own names for them."""
        if not isinstance(entry, Mapping):
            raise ValueError(f"Write it as `field: value` lines, not {entry!r:.60}.")
        given: dict[str, Any] = {}
        for key, value in cast(Mapping[object, object], entry).items():
            if value is None or (isinstance(value, str) and not value.strip()):
                continue
            if (field := cls.field_for(key)) in given:
                raise ValueError(f"{key!r} sets {field} a second time. Keep one.")
            given[field] = value.strip() if isinstance(value, str) else value
        return given

    @classmethod
    def of(cls, entry: object) -> Self:
        given = cls.given_in(entry)
        reject_unknown("It", given, cls.model_fields)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            if first["type"] == "missing":
                raise ValueError(f"It needs {field!r}.") from None
            raise ValueError(f"{field} is {first['input']!r:.60}. {first['msg']}.") from None


@contextmanager
def mistakes_in(place: object) -> Generator[None]:
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        raise ValueError(f"{place}: {error}") from error
