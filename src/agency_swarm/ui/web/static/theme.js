// Light or dark: the system's choice, until the reader makes one.
import { html } from "./vendor/view.js";
import { Contrast } from "./vendor/icons.js";
import { IconButton } from "./controls.js";

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem("theme") ?? "";

function toggle() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
  root.style.colorScheme = next === system ? "" : next;
  localStorage.setItem("theme", root.style.colorScheme);
}

export const ThemeButton = () => html`
  <${IconButton} icon=${Contrast} label="Switch between light and dark" onClick=${toggle} />
`;
