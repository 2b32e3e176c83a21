// Panning and zooming: by dragging, pinching, the wheel and the keyboard.
import { useLayoutEffect, useRef } from "../vendor/view.js";

const MARGIN = 48;
const [SMALLEST, LARGEST, LARGEST_FIT] = [0.05, 2.5, 1.15];
const PANS = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };

/** The frame's first child is moved directly, since drawing the graph again would be slow. */
export function useViewport(bounds) {
  const frame = useRef();
  const view = useRef({ x: 0, y: 0, scale: 1, pointers: new Map() }).current;

  const place = (next, fitted = false) => {
    Object.assign(view, next, { fitted });
    const transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
    const { style } = frame.current.firstChild;
    // While it moves it is a bitmap, which is quick. At rest it is drawn sharp again.
    Object.assign(style, { transform, willChange: fitted ? "" : "transform" });
    clearTimeout(view.resting);
    view.resting = setTimeout(() => (style.willChange = ""), 200);
  };
  const pan = (across, down) => place({ x: view.x + across, y: view.y + down });
  const zoom = (factor, clientX, clientY) => {
    const { left, top, width, height } = frame.current.getBoundingClientRect();
    const [x, y] =
      clientX === undefined ? [width / 2, height / 2] : [clientX - left, clientY - top];
    const scale = Math.min(Math.max(view.scale * factor, SMALLEST), LARGEST);
    const ratio = scale / view.scale;
    place({ scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio });
  };
  const fit = () => {
    const { clientWidth: width, clientHeight: height } = frame.current;
    const margin = Math.min(MARGIN, width / 12);
    const fits = Math.min((width - margin) / bounds.width, (height - 2 * MARGIN) / bounds.height);
    const scale = Math.max(Math.min(fits, LARGEST_FIT), SMALLEST);
    const x = width / 2 - (bounds.left + bounds.width / 2) * scale;
    place({ scale, x, y: height / 2 - (bounds.top + bounds.height / 2) * scale }, true);
  };

  useLayoutEffect(() => {
    fit();
    const observer = new ResizeObserver(() => view.fitted && frame.current && fit());
    observer.observe(frame.current);
    return () => observer.disconnect();
  }, [bounds]);

  const release = (event) => view.pointers.delete(event.pointerId);
  const handlers = {
    onPointerDown: (event) => view.pointers.set(event.pointerId, event),
    onPointerUp: release,
    onPointerCancel: release,
    onPointerLeave: release,
    onPointerMove(event) {
      const before = view.pointers.get(event.pointerId);
      if (!before) return;
      view.pointers.set(event.pointerId, event);
      const other = [...view.pointers.values()].find((each) => each !== event);
      if (!other) return pan(event.clientX - before.clientX, event.clientY - before.clientY);
      const gap = (from) =>
        Math.hypot(from.clientX - other.clientX, from.clientY - other.clientY) || 1;
      zoom(gap(event) / gap(before), other.clientX, other.clientY);
    },
    onWheel(event) {
      event.preventDefault();
      zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 600)), event.clientX, event.clientY);
    },
    onKeyDown(event) {
      if (event.ctrlKey || event.metaKey) return;
      if (event.key in PANS) pan(...PANS[event.key]);
      if (event.key === "+" || event.key === "=") zoom(1.25);
      if (event.key === "-") zoom(0.8);
      if (event.key === "0") fit();
    },
    onFocusIn({ target }) {
      const [outer, inner] = [frame.current, target].map((each) => each.getBoundingClientRect());
      const back = (low, high) =>
        Math.max(outer[low] - inner[low], 0) + Math.min(outer[high] - inner[high], 0);
      const shift = [back("left", "right"), back("top", "bottom")];
      if (shift.some(Boolean)) pan(...shift);
    },
  };
  return { frame, handlers, zoom, fit };
}
