"""A documented import path."""

from agency_swarm.citations import (
    display_citations,
    extract_direct_file_citations_from_history,
    extract_vector_store_citations,
    extract_web_search_sources,
)

__all__ = [
    "display_citations",
    "extract_direct_file_citations_from_history",
    "extract_vector_store_citations",
    "extract_web_search_sources",
]
