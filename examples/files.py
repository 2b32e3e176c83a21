"""An agent answers from a folder of documents, and shows its sources. DRY_RUN=1 uploads nothing."""

from pathlib import Path

from agency_swarm import Agency, Agent
from agency_swarm.utils.citation_extractor import display_citations, extract_vector_store_citations

folder = Path("manuals").absolute()
if not any(Path().glob("manuals*")):
    folder.mkdir()
    (folder / "brewing.md").write_text("Steep oolong for three minutes, at 90 degrees.")

agency = Agency(Agent(name="Expert", files_folder=folder, include_search_results=True))
result = agency.get_response_sync("How do I brew oolong?")
print(result.final_output)
display_citations(extract_vector_store_citations(result))
