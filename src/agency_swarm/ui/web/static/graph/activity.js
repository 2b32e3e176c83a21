// Who is at work in a turn, and who has been.

/** Returns maps to "active", "waiting" or "done": `agents` by name, and `edges` by id. */
export function activityOf(turn, edges) {
  const lit = { agents: new Map(), edges: new Map() };
  if (!turn) return lit;
  const now = turn.underWay ? "active" : turn.status === "waiting" ? "waiting" : "done";
  const mark = (map, key, state) => (map.get(key) ?? "done") === "done" && map.set(key, state);
  const drawn = new Set(edges.map((edge) => edge.id));

  const visit = (work, caller, busy) => {
    const names = work.agents.value;
    const asked = askedBy(work);
    const delegating = asked.some((each) => each.busy);
    const state = busy ? now : "done";
    // A structure's member is reached from those who came before it.
    const direct = `${caller}->${names[0]}`;
    const inward = edges.filter(({ id, source, target }) =>
      drawn.has(direct) ? id === direct : caller && target === names[0] && lit.agents.has(source),
    );
    for (const { id } of inward) mark(lit.edges, id, state);
    names.forEach((name, index) => {
      const speaks = index === names.length - 1;
      mark(lit.agents, name, speaks && !delegating ? state : "done");
      if (index) mark(lit.edges, `${names[index - 1]}->${name}`, speaks ? state : "done");
    });
    for (const each of asked) visit(each.work, each.caller, busy && each.busy);
  };
  visit(turn.work, null, true);
  return lit;
}

function askedBy(work) {
  return work.parts.value.flatMap((part) => {
    if (part.kind === "work") return { work: part, caller: work.agents.value[0], busy: part.busy };
    if (part.kind !== "call" || !part.work.value) return [];
    return { work: part.work.value, caller: part.agent, busy: part.output.value === undefined };
  });
}
