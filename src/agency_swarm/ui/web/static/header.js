// The bar above each view. On a narrow screen, it has the button that opens the sidebar.
import { html, signal } from "./vendor/view.js";
import { Menu } from "./vendor/icons.js";
import { IconButton } from "./controls.js";

export const drawerOpen = signal(false);

export const Header = ({ title, before, children }) => html`
  <header class="header">
    <${IconButton}
      icon=${Menu}
      label="Menu"
      kind="menu"
      aria-expanded=${drawerOpen.value}
      onClick=${() => (drawerOpen.value = true)}
    />
    ${before}
    <h1>${title}</h1>
    ${children}
  </header>
`;
