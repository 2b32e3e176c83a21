"""Where each vendor's service is, and how its protocol differs."""

import os
import re
from collections.abc import Mapping
from typing import Any

from .questions import Json

_CLOUDFLARE_PREFIX = "@cf/cloudflare/"
_CLOUDFLARE_ID = re.compile(r"[A-Za-z0-9_.-]{1,100}")


class Vendor:
    """TypeSafe, whose protocol the others follow."""

    name = "typesafe"
    key_variables: tuple[str, ...] = ("TYPESAFE_API_KEY",)
    models: tuple[str, ...] = ("jev-latest", "jev-preview", "jev-1.13.0")
    listing = "/v1/models"

    def base_url(self) -> str:
        return os.environ.get("TYPESAFE_BASE_URL") or "https://api.typesafe.ai"

    def endpoint(self, model: str) -> str:
        return "/v1/systemone"

    def key(self, variable: str | None = None) -> str:
        names = (variable,) if variable else self.key_variables
        if key := next(filter(None, (os.environ.get(name, "").strip() for name in names)), None):
            return key
        raise ValueError(f"A decision model needs a key. Set {names[0]}, or pass api_key.")

    def check(self, questions: Mapping[str, Json]) -> None:
        """Raise for what only this vendor refuses."""

    def listed(self, reply: Any) -> list[str]:
        return [model["name"] for model in reply["models"]]


class Cloudflare(Vendor):
    name = "cloudflare"
    key_variables = ("CLOUDFLARE_AUTH_TOKEN", "CLOUDFLARE_API_TOKEN")
    models = ("clef", "clef-flash")
    listing = "/models/search?search=clef"

    def base_url(self) -> str:
        if not (account := os.environ.get("CLOUDFLARE_ACCOUNT_ID", "").strip()):
            raise ValueError(
                "Cloudflare's models need an account. Set CLOUDFLARE_ACCOUNT_ID, or pass base_url."
            )
        api = os.environ.get("CLOUDFLARE_BASE_URL") or "https://api.cloudflare.com/client/v4"
        return f"{api.rstrip('/')}/accounts/{account}/ai"

    def endpoint(self, model: str) -> str:
        return f"/run/{_CLOUDFLARE_PREFIX}{model}"

    def check(self, questions: Mapping[str, Json]) -> None:
        if len(questions) > 64:
            raise ValueError(f"Cloudflare takes 64 questions at once, not {len(questions)}.")
        for id, question in questions.items():
            if not _CLOUDFLARE_ID.fullmatch(id):
                raise ValueError(
                    f"Rename question {id!r}: Cloudflare takes up to 100 letters, digits and _.-"
                )
            if not question.get("instructions"):
                raise ValueError(f"Question {id!r} has no instructions, which Cloudflare needs.")
            most = {"choice": 255, "score": 10}.get(question["type"])
            if most and not 2 <= (count := len(question["criteria"])) <= most:
                raise ValueError(
                    f"Question {id!r} has {count} criteria. Cloudflare takes 2 to {most}."
                )

    def listed(self, reply: Any) -> list[str]:
        names = (short_name(model["name"]) for model in reply["result"])
        return [name for name in names if vendor_of(name) is self]


TYPESAFE, CLOUDFLARE = Vendor(), Cloudflare()


def short_name(model: str) -> str:
    return model.removeprefix(_CLOUDFLARE_PREFIX)


def vendor_of(model: str) -> Vendor:
    return CLOUDFLARE if model.startswith("clef") else TYPESAFE
