"""A task from a client who is another program's agent, and may name no file and approve nothing."""

from collections.abc import Sequence

from agency_swarm.files.images import image_parts
from agency_swarm.history.items import Item
from agency_swarm.run.result import AgencyResult

from .errors import Refused


async def user_message(text: str, images: Sequence[str]) -> Item:
    """Each image is a URL, data URI or base64."""
    if not images:
        return {"role": "user", "content": text}
    try:
        parts = await image_parts(images, files=False)
    except ValueError as error:
        raise Refused(422, str(error)) from error
    words = [{"type": "input_text", "text": text}] if text else []
    return {"role": "user", "content": [*words, *parts]}


def waiting_text(result: AgencyResult) -> str:
    names = ", ".join(str(item.name) for item in result.interruptions)
    return (
        f"{names} needs approval, which its caller cannot give, and has not run. "
        f"Ask this server's operator about {result.run_id}."
    )
