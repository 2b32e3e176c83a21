"""Values that a model gives, brought into range."""

from typing import Annotated

from pydantic import AfterValidator, AllowInfNan

Finite = Annotated[float, AllowInfNan(False)]
Fraction = Annotated[Finite, AfterValidator(lambda value: min(max(value, 0.0), 1.0))]
Mark = Annotated[Finite, AfterValidator(lambda value: min(max(value, 0.0), 10.0))]


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank")
    return text


Filled = Annotated[str, AfterValidator(_filled)]
