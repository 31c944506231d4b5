// The parts of a page. Text enters only as text nodes, never as markup.

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const add = (...nodes) => document.querySelector("main").append(...nodes.filter(Boolean));
const heading = (text) => element("h2", {}, text);
const note = (text) => element("p", { className: "note" }, text);
const button = (text, onclick) => element("button", { onclick }, text);
const bullets = (sentences, className) =>
  sentences.length > 0 &&
  element(
    "ul",
    { className },
    sentences.map((sentence) => element("li", {}, sentence)),
  );

function title(kind, model, subtitle) {
  const text = model ? `${kind}: ${model}` : kind;
  document.title = `${text} · Steelyard`;
  add(element("h1", {}, text), note(subtitle));
}

function verdict(ok, headline, detail, problems = []) {
  return element(
    "div",
    { className: `verdict ${ok ? "ok" : "failed"}` },
    element("strong", {}, `${ok ? "✓" : "✗"} ${headline}`),
    bullets(problems, "problems"),
    detail && element("p", {}, detail),
  );
}

// The verdict of a result with `ok`, `problems` and `cautions`.
function addVerdict({ ok, problems, cautions = [] }, subject, detail) {
  const headline = ok
    ? `${subject} passed its checks.`
    : `${subject} failed its checks: do not trust it as it stands.`;
  add(verdict(ok, headline, detail, problems));
  if (cautions.length === 0) return;
  add(
    element(
      "div",
      { className: "cautions" },
      element("strong", {}, "Read before publishing"),
      bullets(cautions, ""),
    ),
  );
}

function fixedNote(values = {}) {
  const items = Object.entries(values).map(([name, value]) => `${name} = ${digits(value, 15)}`);
  return items.length > 0 && note(`Fixed: ${items.sort().join(", ")}.`);
}

function download(name, extension, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: `${name.replace(/[^\w-]+/g, "_")}.${extension}` }).click();
}
