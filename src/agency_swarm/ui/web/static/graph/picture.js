// The page that `visualize` writes.
import { html, render } from "../vendor/view.js";
import { Canvas } from "./canvas.js";

const graph = JSON.parse(document.getElementById("graph").textContent);

render(
  html`
    <h1 class="caption">${document.title}</h1>
    <${Canvas} graph=${graph} />
  `,
  document.body,
);
