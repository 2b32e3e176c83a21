// The server places the nodes. This gives them their sizes, and the edges their curves.
const SIZES = { agent: { width: 208, height: 64 }, tool: { width: 168, height: 30 } };
const NARROW_AGENT = { width: 108, height: 76 };
const ARROW = 5;

/** Returns each node's box by its id. A narrow picture has upright cards, half as far apart. */
export function boxesOf(nodes, narrow) {
  const boxes = new Map();
  const floors = new Map();
  for (const { id, type, position, data } of nodes) {
    const { width, height } = narrow ? NARROW_AGENT : SIZES[type];
    const [x, y] = [position.x / (narrow ? 2 : 1), position.y];
    boxes.set(id, { type, x, y, width, height, left: x - width / 2, top: y - height / 2 });
    const row = boxes.get(data.parentAgent ?? id).y;
    floors.set(row, Math.max(floors.get(row) ?? 0, y + height / 2));
  }
  // An edge goes straight down to the floor of its row, which is below all the tools there.
  for (const box of boxes.values()) box.floor = floors.get(box.y);
  return boxes;
}

export function boundsOf(boxes) {
  const [left, top] = ["left", "top"].map((side) => Math.min(...boxes.map((box) => box[side])));
  const width = Math.max(...boxes.map((box) => box.left + box.width)) - left;
  return { left, top, width, height: Math.max(...boxes.map((box) => box.top + box.height)) - top };
}

/** Returns an SVG path from one box to another, among `all`. */
export function curve(from, to, all) {
  const bottom = from.top + from.height;
  if (to.type === "tool") return `M${to.left - 14},${bottom} V${to.y - 6} q0,6 6,6 H${to.left}`;
  if (to.y === from.y) {
    const aside = (Math.sign(to.x - from.x) * from.width) / 5;
    const [start, end, high] = [from.x + aside, to.x - aside, from.top - 56];
    return `M${start},${from.top} C${start},${high} ${end},${high} ${end},${to.top - ARROW}`;
  }
  if (to.y < from.y) {
    const side = from.x < to.x ? -1 : 1;
    const [start, end] = [from.x + (side * from.width) / 2, to.x + side * (to.width / 2 + ARROW)];
    const far = side * (Math.max(side * start, side * end) + 56);
    return `M${start},${from.y} C${far},${from.y} ${far},${to.y} ${end},${to.y}`;
  }
  const bend = (x, y, endX, endY) =>
    `C${x},${(y + endY) / 2} ${endX},${(y + endY) / 2} ${endX},${endY}`;
  const leave = `M${from.x},${bottom} V${from.floor}`;
  const between = all.filter((box) => box.type === "agent" && box.y > from.y && box.y < to.y);
  if (!between.length) return `${leave} ${bend(from.x, from.floor, to.x, to.top - ARROW)}`;
  // Past the rows between, it takes the nearest free lane to the left of its target.
  let lane = to.x;
  for (const box of between.toSorted((a, b) => b.x - a.x)) {
    if (Math.abs(lane - box.x) < box.width * 0.55) lane = box.x - box.width * 0.555;
  }
  const high = Math.min(...between.map((box) => box.top));
  const low = Math.max(...between.map((box) => box.floor));
  const arrive = bend(lane, low, to.x, to.top - ARROW);
  return `${leave} ${bend(from.x, from.floor, lane, high)} V${low} ${arrive}`;
}
