"""Reach what an SDK object was built with, where the SDK offers no accessor."""


def held_by[T](owner: object, kind: type[T]) -> T | None:
    """Return the attribute of `owner` that is a `kind`, such as a model's client.

    It is found by type, so no private name is relied on. Callers treat None as
    "unknown" and leave the work to the SDK.
    """
    for value in vars(owner).values():
        if isinstance(value, kind):
            return value
    return None
