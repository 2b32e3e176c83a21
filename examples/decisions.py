"""A decision model turns spam away, and picks the agent for everything else."""

import os

from agency_swarm import Agent, DecisionModel
from agency_swarm.decisions import DecisionRouter, decision_guardrail
from agency_swarm.testing.decisions import ScriptedDecisionModel

if os.environ.get("TYPESAFE_API_KEY") and not os.environ.get("DRY_RUN"):
    model = DecisionModel()
else:
    model = ScriptedDecisionModel({"Billing": 0.9, "true": 0.1})

no_spam = decision_guardrail(model, "Is this spam?", feedback="No adverts, please.")
billing = Agent(name="Billing", description="Charges and refunds.", input_guardrails=[no_spam])
shipping = Agent(name="Shipping", description="Where orders are.", input_guardrails=[no_spam])
desk = DecisionRouter([billing, shipping], decision_model=model, fallback=shipping)

print(desk.run("I was charged twice."))
print(desk.last_report, desk.usage["total_cost"])
