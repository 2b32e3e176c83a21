// Runs each step that it is given on one HttpAgent, and prints what the client made of it.
import { HttpAgent } from "@ag-ui/client";

const [url, steps] = process.argv.slice(2);
const agent = new HttpAgent({ url });
const runs = [];
for (const { say, payload } of JSON.parse(steps)) {
  const events = [];
  const waiting = runs.at(-1)?.events.at(-1).outcome?.interrupts ?? [];
  const resume = waiting.map(({ id }) => ({ interruptId: id, status: "resolved", payload }));
  if (say) agent.addMessage({ id: `user-${runs.length}`, role: "user", content: say });
  await agent.runAgent(say ? {} : { resume }, { onEvent: ({ event }) => void events.push(event) });
  runs.push({ events, messages: structuredClone(agent.messages) });
}
console.log(JSON.stringify(runs));
