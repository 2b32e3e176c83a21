"""`python -m unittest` tests the desk with no key, no network and no shop."""

import os
import tempfile
import unittest

from agency_swarm.testing import Script, call, delegate

folder = tempfile.TemporaryDirectory()
unittest.addModuleCleanup(folder.cleanup)
os.environ |= {"JWT_SECRET": "for the tests", "STORE_URL": f"sqlite:///{folder.name}/desk.db"}

from app import agency  # noqa: E402


def repeat_the_result(request):
    return str(request.results[-1])


class Routing(unittest.IsolatedAsyncioTestCase):
    async def test_a_question_reaches_the_handbook(self):
        replies = {
            "Triage": [delegate("Advice", "Can tea be returned?"), repeat_the_result],
            "Advice": [call("read_handbook", page="returns"), repeat_the_result],
        }
        with Script(replies) as script:
            result = await agency.thread("a", user="ann").get_response("Can I return tea?")
        self.assertIn("30 days", result.final_output)
        self.assertEqual(script.requests_to("Advice")[0].tools, ["read_handbook"])

    async def test_only_orders_can_refund_and_it_waits_for_staff(self):
        replies = {
            "Triage": [delegate("Orders", "Refund order 7.")],
            "Orders": [call("refund_order", parameters={"number": 7})],
        }
        with Script(replies) as script:
            await agency.thread("b", user="ann").get_response("My teapot is broken.")
        self.assertEqual(script.requests_to("Triage")[0].tools, ["send_message"])
        waiting = [(each.user, each.tool) for each in await agency.approvals()]
        self.assertEqual(waiting, [("ann", "refund_order")])
