// A run's recorded steps as rows of a timeline.
import { argumentsLine, oneLine, pretty } from "../format.js";

function textOf({ content }) {
  if (typeof content === "string") return content;
  return (content ?? []).map((part) => part.text ?? part.refusal ?? `[${part.type}]`).join("\n");
}

const said = (step) =>
  step.items
    .filter((item) => item.role)
    .map(textOf)
    .join("\n");

function describe(step, calls) {
  const { kind, agent, data, items } = step;
  switch (kind) {
    case "input":
      return { name: agent, note: said(step), texts: { Message: said(step) } };
    case "model": {
      const made = items.filter((item) => item.type.endsWith("_call"));
      const names = made.map((call) => call.name ?? call.type);
      const texts = Object.fromEntries(
        made.map((call, index) => [
          `Call ${index + 1}: ${names[index]}`,
          pretty(call.arguments ?? call.action),
        ]),
      );
      return {
        name: data.model ?? "Model",
        note: said(step) || `Calls ${names.join(", ")}`,
        texts: { Reply: said(step), ...texts },
      };
    }
    case "tool": {
      const given = calls.get(items[0].call_id)?.arguments ?? "";
      const texts = { Arguments: pretty(given), Result: pretty(items[0].output) };
      return { name: data.tool ?? "Tool", note: argumentsLine(given), texts };
    }
    case "handoff":
      return { name: "Handoff", note: `${agent} to ${data.to}` };
    case "decision":
      return {
        name: data.approved ? "Approved" : "Rejected",
        note: data.tool + (data.by ? `, by ${data.by}` : ""),
      };
    case "charge":
      return { name: data.model ?? "Model", note: "A side call" };
    case "feedback":
      return { name: "Guardrail", note: said(step), texts: { Feedback: said(step) } };
    case "failure":
      return { name: data.model ?? "Model", note: "" };
    default:
      return data.error || said(step)
        ? { name: kind === "note" ? "Note" : agent, note: said(step), texts: { Text: said(step) } }
        : null;
  }
}

/** Each row has its depth, and when it began and how long it took, in seconds from the start. */
export function rowsOf(run) {
  const zero = Math.min(
    Date.parse(run.created_at) / 1000,
    ...run.steps.slice(0, 1).map((step) => step.at),
  );
  const items = run.steps.flatMap((step) => step.items);
  const calls = new Map(
    items.filter((item) => "arguments" in item).map((item) => [item.call_id, item]),
  );
  const ends = new Map(run.steps.map((step) => [step.path, step.at]));
  return run.outline.flatMap(({ step: index, depth }) => {
    const step = run.steps[index];
    const about = describe(step, calls);
    const { usage, error } = step.data;
    // A delegate's own rows stand for the call that asked it.
    if (!about || (step.kind === "tool" && ends.has(step.key) && !error)) return [];
    const heads = step.kind === "input";
    const seconds = heads ? ends.get(step.path) - step.at : (step.data.seconds ?? 0);
    return {
      ...about,
      key: index,
      kind: step.kind,
      note: oneLine(error ?? about.note),
      depth: heads ? depth : depth + 1,
      start: Math.max(step.at - (heads ? 0 : seconds) - zero, 0),
      seconds,
      status: step.status,
      usage,
      error,
    };
  });
}
