"""Find out what an answer was based on."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agents import RunResult

from .history.items import Item
from .terminal_text import inert


def extract_vector_store_citations(result: RunResult) -> list[Item]:
    """Return what file search found. The agent needs `include_search_results=True`."""
    return [
        {
            "method": "vector_store",
            "file_id": hit.get("file_id"),
            "text": hit.get("text"),
            "tool_call_id": call["id"],
        }
        for call in _calls(result, "file_search_call")
        for hit in call.get("results") or ()
    ]


def extract_web_search_sources(result: RunResult) -> list[str]:
    """Return each URL that web search consulted, once."""
    actions: list[Item] = [call.get("action") or {} for call in _calls(result, "web_search_call")]
    urls = (source.get("url") for action in actions for source in action.get("sources") or ())
    return list(dict.fromkeys(filter(None, urls)))


def extract_direct_file_citations_from_history(items: Iterable[Mapping[str, Any]]) -> list[Item]:
    """Return the file citations in stored messages."""
    return [citation for item in items for citation in item.get("citations") or ()]


def display_citations(citations: Iterable[Mapping[str, Any]], citation_type: str = "") -> bool:
    """Print the citations, and return whether there were any."""
    lines = [
        f"{number}. {each.get('filename') or each.get('file_id')} {each.get('text') or ''}"[:200]
        for number, each in enumerate(citations, 1)
    ]
    print(" ".join(filter(None, (str(len(lines)), citation_type, "citation(s)"))))
    for line in lines:
        print(inert(" ".join(line.split())))
    return bool(lines)


def _calls(result: RunResult, kind: str) -> Iterator[Item]:
    made = (item for item in result.new_items if item.type == "tool_call_item")
    return (call for item in made if (call := dict(item.to_input_item())).get("type") == kind)
