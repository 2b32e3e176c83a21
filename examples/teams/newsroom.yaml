agents:
  - name: Editor
    instructions: Ask the Researcher for the facts, then write one short paragraph.
  - name: Researcher
    description: Finds and checks facts.
agency:
  limits: {cost_usd: 0.10}
  communication_flows:
    - Editor > Researcher
