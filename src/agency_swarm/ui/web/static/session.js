// Where the reader is, and what the server lets them do.
import { signal } from "./vendor/view.js";
import { json } from "./api.js";

const POLL_SECONDS = 5;

function place() {
  const [view, id] = new URLSearchParams(location.hash.slice(1)).entries().next().value ?? [];
  return { view, id: id || null };
}

export const route = signal(place());
addEventListener("hashchange", () => (route.value = place()));

export const link = (view, id) => (id ? `#${view}=${encodeURIComponent(id)}` : `#${view}`);

export function go(view, id) {
  location.hash = link(view, id);
  route.value = place();
}

/** The agency's name and entry points. Null for one who may not chat. */
export const about = signal(null);
/** The calls that wait for a decision. Null for one who is no operator. */
export const approvals = signal(null);

export const isOperator = () => approvals.value !== null;

export const agencyName = () => about.value?.name ?? about.value?.agents[0]?.name ?? "Agency";

/** Throws if the server admits the reader neither as a customer nor as an operator. */
export async function signIn() {
  const [customer, operator] = await Promise.allSettled([json("about"), json("approvals")]);
  if (customer.reason && operator.reason) throw customer.reason;
  about.value = customer.value ?? null;
  approvals.value = operator.value?.approvals ?? null;
}

export async function refreshApprovals() {
  if (!isOperator() || document.hidden) return;
  const fresh = await json("approvals").catch(() => null);
  if (fresh && JSON.stringify(fresh.approvals) !== JSON.stringify(approvals.value)) {
    approvals.value = fresh.approvals;
  }
}

setInterval(refreshApprovals, POLL_SECONDS * 1000);
