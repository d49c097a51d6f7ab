// Numbers as words, and elements. A string given to `element` is always text, whoever wrote it.

const NOTHING = "–";
const short = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });
const whole = (number) => Math.round(number).toLocaleString("en");
const compact = (number) => number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
const counted = (number, noun) => `${whole(number)} ${noun}${Math.round(number) === 1 ? "" : "s"}`;

function duration(seconds) {
  if (seconds === null) return NOTHING;
  return seconds >= 0.9995 ? `${short(seconds)} s` : `${short(Number((seconds * 1000).toFixed(2)))} ms`;
}

function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${short(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}`;
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const element = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Leaves alone what has not changed, so that a selection or the focus outlasts a refresh.
function show(parent, ...children) {
  const nodes = children.map((child) => (typeof child === "string" ? document.createTextNode(child) : child));
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}
