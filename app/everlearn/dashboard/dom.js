// Views build fresh elements on every redraw, and `patch` brings the page in line with them.
// Elements that stay are kept, and with them focus, typed text, selections and scroll positions.

const SVG_TAGS = new Set(["svg", "rect", "line", "path", "text"]);
const HANDLERS = [
  "onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onblur", "onpointermove",
  "onpointerdown", "onpointerleave",
];

/** `h("p.note", {title}, children)`. Strings among the children become text, never markup. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const { value, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, setting] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = setting;
    else if (isShown(setting)) element.setAttribute(name, setting);
  }
  element.append(...children.flat(Infinity).filter(isShown));
  if (value !== undefined) element.value = value;
  return element;
}

const isShown = (child) => child !== null && child !== undefined && child !== false;

/** Children with a `data-key` are matched by it, and the others by their kind, in order. */
export function patch(parent, children) {
  const unmatched = Map.groupBy(parent.childNodes, identity);
  const pairs = children.map((fresh) => [unmatched.get(identity(fresh))?.shift() ?? fresh, fresh]);
  for (const gone of [...unmatched.values()].flat()) gone.remove();
  const focused = document.activeElement;
  let place = parent.firstChild;
  for (const [kept, fresh] of pairs) {
    if (kept === place) place = place.nextSibling;
    else parent.insertBefore(kept, place);
    if (kept !== fresh) update(kept, fresh);
  }
  if (focused !== document.activeElement) focused.focus(); // moving an element drops its focus
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;

function update(kept, fresh) {
  if (kept.nodeType === Node.TEXT_NODE) {
    if (kept.data !== fresh.data) kept.data = fresh.data;
    return;
  }
  const { value } = fresh;
  for (const name of kept.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) kept.removeAttribute(name);
  }
  for (const attribute of fresh.attributes) {
    if (kept.getAttribute(attribute.name) !== attribute.value) {
      kept.setAttribute(attribute.name, attribute.value);
    }
  }
  for (const name of HANDLERS) kept[name] = fresh[name];
  patch(kept, [...fresh.childNodes]);
  if (kept.matches("input, textarea, select") && kept.value !== value) kept.value = value;
}

/** Deferred, because drawing can blur an element, whose handler may ask for another redraw. */
export function redraw() {
  queueMicrotask(() => document.dispatchEvent(new Event("redraw")));
}
