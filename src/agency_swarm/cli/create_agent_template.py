"""`agency-swarm create-agent-template`: make a folder for a new agent."""

import argparse
import json
import keyword
import re
import sys
import unicodedata
from pathlib import Path

from .scaffold import filled, write_new

_REASONS = re.compile(r"(.*/)?(gpt-([5-9]|\d\d\b)(?!.*-chat)|o\d)")
_CANNOT_REASON = re.compile(r"(.*/)?gpt-[34]")
_TEMPERATURE = 0.3


def add_to(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help='the agent\'s name, such as "Data Analyst"')
    parser.add_argument("--description", metavar="TEXT", help="what its colleagues are told of it")
    parser.add_argument("--instructions", metavar="TEXT", help="default: an outline to fill in")
    parser.add_argument("--model", help="the model's name (default: that of an Agent)")
    parser.add_argument("--reasoning", choices=("low", "medium", "high"), help="how hard it thinks")
    parser.add_argument("--max-tokens", type=int, metavar="N", help="the longest reply")
    parser.add_argument(
        "--temperature", type=float, help="0 to 2 (default: 0.3); left out if the model reasons"
    )
    parser.add_argument("--use-txt", action="store_true", help="write instructions.txt, not .md")
    parser.add_argument(
        "--path", type=Path, default=Path(), help="where to make the folder (default: here)"
    )
    parser.set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> None:
    from agency_swarm.models.settings import DEFAULT_MODEL

    name: str = arguments.name.strip()
    variable, model = _variable_for(name), arguments.model or DEFAULT_MODEL
    instructions = "instructions.txt" if arguments.use_txt else "instructions.md"
    options = {
        "name": _literal(name),
        "description": arguments.description and _literal(arguments.description),
        "instructions": _literal(f"./{instructions}"),
        "files_folder": '"./files"',
        "tools_folder": '"./tools"',
        "model": _literal(model),
    }
    imports = ["Agent"]
    if settings := _settings(arguments, model):
        imports += ["ModelSettings", "Reasoning"] if arguments.reasoning else ["ModelSettings"]
        options["model_settings"] = f"ModelSettings({settings})"
    files = filled(
        "agent",
        name=name,
        variable=variable,
        imports=", ".join(imports),
        options="\n".join(f"    {key}={value}," for key, value in options.items() if value),
        description=arguments.description or "Say here what you are responsible for.",
    )
    files[f"{variable}.py"] = files.pop("agent.py")
    outline = files.pop("instructions.md")
    files[instructions] = f"{arguments.instructions}\n" if arguments.instructions else outline
    write_new(arguments.path / variable, files)
    print(f"\nUse it with: from {variable} import {variable}")


def _variable_for(name: str) -> str:
    # Python reads identifiers in this form, so an import looks for a folder spelt in it.
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", unicodedata.normalize("NFKC", name))
    variable = re.sub(r"[\W_]+", "_", words).strip("_").lower()
    if not variable.isidentifier() or keyword.iskeyword(variable) or not name.isprintable():
        raise ValueError(f'{name!r} gives no Python name. Use one such as "Data Analyst".')
    if variable in (*sys.stdlib_module_names, "agents", "agency_swarm", "openai"):
        raise ValueError(f'A folder {variable} would hide the module. Use "{name} Agent".')
    return variable


def _settings(arguments: argparse.Namespace, model: str) -> str:
    temperature, effort, tokens = arguments.temperature, arguments.reasoning, arguments.max_tokens
    if temperature is not None and not 0 <= temperature <= 2:
        raise ValueError(f"--temperature is from 0 to 2, not {temperature}.")
    if tokens is not None and tokens < 1:
        raise ValueError(f"--max-tokens must be at least 1, not {tokens}.")
    if effort and _CANNOT_REASON.match(model):
        raise ValueError(f"{model} does not reason. Leave out --reasoning, or change --model.")
    settings = [f"max_tokens={tokens}"] if tokens else []
    if effort:
        settings.append(f'reasoning=Reasoning(effort="{effort}", summary="auto")')
    if not (effort or _REASONS.match(model)):
        settings.append(f"temperature={_TEMPERATURE if temperature is None else temperature}")
    elif temperature is not None:
        print(f"{model} takes no temperature while it reasons, so it is left out.", file=sys.stderr)
    return ", ".join(settings)


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
