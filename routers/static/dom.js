// Building elements and spelling numbers. A string always becomes a text node, never markup.

export const $ = (id) => document.getElementById(id);

export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function figures(pairs) {
  const items = pairs.map(([name, value]) => el("div", "", el("dt", "", name), el("dd", "", value)));
  return el("dl", "figures", items);
}

export function bar(share, className = "") {
  const fill = el("span", className);
  fill.style.width = `${100 * Math.min(share, 1)}%`;
  return el("span", "bar", fill);
}

function spelling(options) {
  const { format } = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : format(value));
}

export const whole = spelling({ maximumFractionDigits: 0 });
export const small = spelling({ maximumSignificantDigits: 3 });
export const percent = spelling({ style: "percent", maximumFractionDigits: 1 });
export const signed = spelling({ maximumFractionDigits: 2, signDisplay: "exceptZero" });
export const milliseconds = (value) => (value == null ? "–" : `${whole(value)} ms`);
export const count = (value, noun) => `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;
