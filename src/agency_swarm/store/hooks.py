"""Load and save a history from run hooks."""

from typing import Any

from agents import AgentHookContext
from agents.lifecycle import RunHooksBase

from agency_swarm.context import MasterContext

from .thread_manager import LoadCallback, SaveCallback, load_with, require_callable


class PersistenceHooks(RunHooksBase[MasterContext, Any]):
    """Gives the callbacks to a run whose thread has none, such as a lone agent's.

    The stored history is put before the run's own items, and from then on the thread saves
    itself. A thread that already has a save callback is left alone.
    """

    def __init__(
        self, load_threads_callback: LoadCallback, save_threads_callback: SaveCallback
    ) -> None:
        require_callable("load_threads_callback", load_threads_callback)
        require_callable("save_threads_callback", save_threads_callback)
        self.load_threads_callback = load_threads_callback
        self.save_threads_callback = save_threads_callback

    async def on_agent_start(self, context: AgentHookContext[MasterContext], agent: Any) -> None:
        thread = context.context.thread_manager
        if thread.save_threads_callback is None:
            stored = (
                [] if thread.load_threads_callback else await load_with(self.load_threads_callback)
            )
            thread.replace_messages([*stored, *thread.record.items])
            thread.save_threads_callback = self.save_threads_callback
