// The microphone page.
import { html, render, signal, useLayoutEffect, useRef } from "../vendor/view.js";
import { Mic, MicOff, PhoneOff } from "../vendor/icons.js";
import { Avatar, Icon, Notice } from "../controls.js";
import { ThemeButton } from "../theme.js";
import { TokenForm } from "../token.js";
import { Call } from "./call.js";

const HEADINGS = {
  connecting: "Connecting",
  listening: "Listening",
  speaking: "Speaking",
  ended: "The call has ended",
};

const current = signal(null);

const begin = () => (current.value = new Call()).begin();

function Page() {
  const call = current.value;
  if (call?.wantsToken.value)
    return html`
      <${TokenForm} onGiven=${begin} />
    `;
  const state = call?.state.value ?? "idle";
  const live = call && state !== "ended";
  const muted = live && call.muted.value;
  const heading =
    muted && state === "listening" ? "Muted" : (HEADINGS[state] ?? "Talk to your agents");
  const hint = live
    ? (call.agent.value ?? "Say something to begin.")
    : "Your browser will ask to use the microphone.";
  return html`
    <header class="bar">
      <img src="static/logo.svg" alt="" />
      <strong class="grow">Voice</strong>
      <${ThemeButton} />
    </header>
    <main class="voice">
      <section class="stage">
        <${Orb} call=${live && call} state=${state} muted=${muted} />
        <h1 role="status">${heading}</h1>
        <p class="muted">${hint}</p>
        <div class="row">
          ${
            live &&
            html`
              <button class="button" onClick=${() => call.toggleMute()}>
                <${Icon} of=${muted ? Mic : MicOff} />
                ${muted ? "Unmute" : "Mute"}
              </button>
            `
          }
          <button
            class="button ${live ? "danger" : "primary"}"
            onClick=${live ? () => call.end() : begin}
          >
            <${Icon} of=${live ? PhoneOff : Mic} />
            ${live ? "End call" : "Start a call"}
          </button>
        </div>
        ${
          call?.error.value &&
          html`
            <${Notice}>${call.error.value}<//>
          `
        }
      </section>
      ${
        call?.lines.value.size > 0 &&
        html`
          <${Lines} lines=${[...call.lines.value.values()]} />
        `
      }
    </main>
  `;
}

function Orb({ call, state, muted }) {
  const element = useRef();
  useLayoutEffect(() => {
    let frame;
    const draw = () => {
      element.current.style.setProperty("--level", call ? call.audio.level : 0);
      if (call) frame = requestAnimationFrame(draw);
    };
    draw();
    return () => cancelAnimationFrame(frame);
  }, [call]);
  return html`
    <div class="orb" ref=${element} data-state=${state}><${Icon} of=${muted ? MicOff : Mic} /></div>
  `;
}

function Lines({ lines }) {
  const line = ({ who, agent, text }) =>
    text &&
    html`
      <p class="line ${who}">
        ${
          who === "agent" &&
          html`
            <${Avatar} name=${agent ?? "Agent"} />
          `
        }
        <span>${text}</span>
      </p>
    `;
  return html`
    <div class="lines" role="log" aria-label="Transcript" tabindex="0">
      <div>${lines.map(line)}</div>
    </div>
  `;
}

render(
  html`
    <${Page} />
  `,
  document.body,
);
