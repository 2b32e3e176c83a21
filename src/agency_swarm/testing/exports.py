"""A run with the history that it started from, and the file that holds the two."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from agency_swarm.agency import Agency
from agency_swarm.history.items import Item, encode
from agency_swarm.paths import Location, write_whole
from agency_swarm.records import RunRecord
from agency_swarm.store import Store

_FORMAT_KEY = "agency_swarm.run"
_FORMAT = 1


@dataclass
class Recording:
    record: RunRecord
    history: list[Item]
    """The thread's items before the run."""

    @classmethod
    async def of(cls, agency: Agency, run_id: str) -> Self:
        return await cls.from_store(agency.store, await agency.get_run(run_id))

    @classmethod
    async def from_store(cls, store: Store, record: RunRecord) -> Self:
        first = next((item for step in record.steps for item in step.items), None)
        if first is None:
            raise ValueError(f"{record.run_id} has not started, so there is nothing to replay.")
        if not record.address.listed:
            return cls(record, [])
        said = await store.thread(record.address).everything()
        if first not in said:
            raise ValueError(
                f"The history of {record.run_id} has been cleared or replaced. Choose a later run."
            )
        return cls(record, said[: said.index(first)])

    def save(self, folder: Location) -> Path:
        """Write `RUN_ID.json`. The run's context and its ephemeral parts are left out."""
        record = self.record
        fields = dataclasses.asdict(dataclasses.replace(record, sequel=None))
        fields["created_at"] = record.created_at.isoformat()
        fields["sequel"] = record.sequel and {"pending": record.sequel.get("pending", [])}
        for step in fields["steps"]:
            step["data"].pop("view", None)
        content = encode({_FORMAT_KEY: _FORMAT, "record": fields, "history": self.history})
        file = Path(folder, f"{record.run_id}.json")
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, to_json(from_json(content), indent=1) + b"\n")
        return file

    @classmethod
    def load(cls, file: Location) -> Self:
        try:
            data: Any = json.loads(Path(file).read_bytes())
            version = data[_FORMAT_KEY]
            if version == _FORMAT:
                return TypeAdapter(cls).validate_python(data)
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(
                f"{file} is not an exported run ({error!r}). "
                "Write it with `agency-swarm runs export`, or move it out of the folder."
            ) from error
        raise ValueError(
            f"{file} has format {version}, and this agency-swarm reads {_FORMAT}. "
            "Upgrade agency-swarm."
        )
