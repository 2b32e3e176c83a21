// A thread's turns. Only the latest are in the page, until the reader scrolls up to more.
import { html, useEffect, useRef, useSignal } from "../vendor/view.js";
import { FileText, KeyRound } from "../vendor/icons.js";
import { path } from "../api.js";
import { Approval } from "../approval.js";
import { Icon, Notice, Spinner } from "../controls.js";
import { count, dollars } from "../format.js";
import { useJson } from "../loading.js";
import { about, isOperator, link } from "../session.js";
import { Parts, Speaker } from "./work.js";

const PAGE = 20;

export function Transcript({ chat }) {
  const turns = chat.turns.value;
  const first = useSignal(Math.max(turns.length - PAGE, 0));
  const [scroller, more] = [useRef(), useRef()];
  const showMore = () => (first.value = Math.max(first.value - PAGE, 0));
  useEffect(() => {
    if (!more.current) return;
    const options = { root: scroller.current, rootMargin: "600px" };
    const observer = new IntersectionObserver(([top]) => top.isIntersecting && showMore(), options);
    observer.observe(more.current);
    return () => observer.disconnect();
  }, [first.value]);
  // The scroller is laid out from the bottom, so that it stays there as the answer grows.
  useEffect(() => scroller.current.scrollTo(0, 0), [turns.length]);
  // The browser skips the pages that are out of sight. Watching each turn would cost more.
  const pages = Map.groupBy([...turns.keys()].slice(first.value), (index) =>
    Math.floor(index / PAGE),
  );
  const page = ([number, indexes]) => html`
    <div class="turns" key=${number}>
      ${indexes.map(
        (index) => html`
          <${TurnView} key=${index} turn=${turns[index]} chat=${chat} />
        `,
      )}
    </div>
  `;
  return html`
    <div class="transcript" ref=${scroller} tabindex="0" role="region" aria-label="Messages">
      <div class="column">
        ${
          first.value > 0 &&
          html`
            <button class="button" ref=${more} onClick=${showMore}>Show earlier messages</button>
          `
        }
        ${[...pages].map(page)}
      </div>
    </div>
  `;
}

function TurnView({ turn, chat }) {
  const [run, { work, question }] = [turn.run.value, turn];
  const [first, last] = [work.agents.value[0], work.parts.value.at(-1)];
  const thinks =
    turn.underWay &&
    (turn.delayNotice.value || !last || (last.kind === "call" && last.output.value !== undefined));
  return html`
    <article class="turn" aria-busy=${turn.underWay}>
      ${
        question &&
        html`
          <${Question} ...${question} />
        `
      }
      <div class="answer">
        ${
          first &&
          html`
            <${Speaker} name=${first} />
          `
        }
        <${Parts} work=${work} turn=${turn} named=${first} />
        ${
          thinks &&
          html`
            <p class="row muted">
              <${Spinner} />
              ${turn.delayNotice.value ?? "Thinking"}
            </p>
          `
        }
        ${
          turn.underWay &&
          turn.signIn.value &&
          html`
            <${SignIn} ...${turn.signIn.value} />
          `
        }
        ${
          turn.status === "waiting" &&
          run.approvals.map(
            (call) => html`
              <${Approval} key=${call.call_id} runId=${run.run_id} call=${call} />
            `,
          )
        }
        ${
          turn.status === "failed" &&
          html`
            <${Notice}>
              ${run.error}
              ${
                isOperator() &&
                html`
                  <${Cause} id=${run.run_id} />
                `
              }
            <//>
          `
        }
        ${
          run &&
          !turn.underWay &&
          html`
            <${Receipt} turn=${turn} chat=${chat} />
          `
        }
      </div>
    </article>
  `;
}

const Question = ({ text, attachments = [] }) => html`
  <div class="question">
    ${attachments.map(
      (name) => html`
        <span class="chip">
          <${Icon} of=${FileText} />
          <span class="grow">${name}</span>
        </span>
      `,
    )}
    ${
      text &&
      html`
        <p>${text}</p>
      `
    }
  </div>
`;

const SignIn = ({ server, auth_url: url }) => html`
  <p class="row">
    <${Icon} of=${KeyRound} />
    <span>Sign in to ${server} to go on.</span>
    ${
      /^https?:\/\//i.test(url) &&
      html`
        <a class="button primary" href=${url} target="_blank" rel="noopener noreferrer">Sign in</a>
      `
    }
  </p>
`;

function Cause({ id }) {
  const { data } = useJson(path`runs/${id}`);
  return (
    data?.error &&
    html`
      <pre>${data.error}</pre>
    `
  );
}

function Receipt({ turn, chat }) {
  const { usage, run_id: id } = turn.run.value;
  const note = useSignal(null);
  const hasMembers = about.value.agents.some(
    (each) => each.has_members && each.name === turn.work.agent,
  );
  const replay = () =>
    chat.replay(turn).then(
      (whole) => (note.value = whole ? null : "Its steps were not kept."),
      (error) => (note.value = error.message),
    );
  return html`
    <footer class="receipt">
      ${
        turn.status === "cancelled" &&
        html`
          <span>Stopped</span>
        `
      }
      ${
        usage?.total_tokens > 0 &&
        html`
          <span>${dollars(usage.total_cost)}</span>
          <span>${count(usage.total_tokens)} tokens</span>
        `
      }
      ${
        hasMembers &&
        !turn.replayed &&
        turn.status !== "waiting" &&
        html`
          <span>
            ${
              note.value ??
              html`
                <button onClick=${replay}>Show steps</button>
              `
            }
          </span>
        `
      }
      ${
        isOperator() &&
        html`
          <span><a href=${link("runs", id)}>View run</a></span>
        `
      }
    </footer>
  `;
}
