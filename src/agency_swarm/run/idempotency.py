"""Give a repeated request the run of its first occurrence."""

import hashlib
import json

from pydantic_core import to_jsonable_python

from agency_swarm.exceptions import IdempotencyConflictError
from agency_swarm.records import Address, RunRecord, new_run_id
from agency_swarm.store import Store

from .request import Home

MAX_KEY_LENGTH = 255


def build_run_record(home: Home, idempotency_key: object, request: object) -> RunRecord:
    """Return a new record that `find_original_run` can look up, and that a repeat will find.

    `request` is JSON data with everything that must be equal in a repeat.
    """
    if not isinstance(idempotency_key, str):
        raise TypeError(f"idempotency_key must be a str, not {type(idempotency_key).__name__}.")
    if not 0 < len(idempotency_key) <= MAX_KEY_LENGTH:
        raise ValueError(
            f"idempotency_key must have 1 to {MAX_KEY_LENGTH} characters, "
            f"not {len(idempotency_key)}."
        )
    address = home.address or Address(listed=False)
    record = RunRecord(new_run_id(), address)
    record.key_digest, record.fingerprint = _hash_json(idempotency_key), _hash_json(request)
    return record


async def find_original_run(store: Store, record: RunRecord) -> RunRecord | None:
    """Return the stored run that `record`, from `build_run_record`, would repeat."""
    original = await store.find_run_by_key(record.address, record.key_digest or "")
    if original and original.fingerprint != record.fingerprint:
        raise IdempotencyConflictError(
            "This idempotency key was used on this thread for a different request. "
            "Send the same request to get its run, or use a new key."
        )
    return original


def _hash_json(value: object) -> str:
    # An object that pydantic cannot convert, such as a connection, counts by its type alone.
    data = to_jsonable_python(value, bytes_mode="base64", fallback=lambda each: type(each).__name__)
    text = json.dumps(data, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
