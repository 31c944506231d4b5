// The parts of a page. Text enters only as text nodes, never as markup.

const vega = (() => {
  const { transforms } = vegaModules["vega-dataflow"];
  for (const name of ["transforms", "view-transforms", "encode", "geo"]) {
    Object.assign(transforms, vegaModules[`vega-${name}`]);
  }
  return { ...vegaModules["vega-parser"], ...vegaModules["vega-view"] };
})();

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const add = (...nodes) => document.querySelector("main").append(...nodes);
const heading = (text) => element("h2", {}, text);
const note = (text) => element("p", { className: "note" }, text);

function title(text, subtitle) {
  document.title = `${text} · Steelyard`;
  add(element("h1", {}, text), note(subtitle));
}

function verdict(ok, headline, detail, problems) {
  const items = problems.map((problem) => element("li", {}, problem));
  return element(
    "div",
    { className: `verdict ${ok ? "ok" : "failed"}` },
    element("strong", {}, `${ok ? "✓" : "✗"} ${headline}`),
    items.length > 0 && element("ul", {}, items),
    element("p", {}, detail),
  );
}

// A column is {name, cell(row), text, flagged(row), shown}.
function table(rows, allColumns) {
  const columns = allColumns.filter((column) => column.shown ?? true);
  const style = (column) => (column.text ? "text" : "");
  const cell = (row, column) =>
    element(
      "td",
      { className: column.flagged?.(row) ? "flagged" : style(column) },
      column.cell(row),
    );
  const head = columns.map((column) => element("th", { className: style(column) }, column.name));
  const body = rows.map((row) =>
    element(
      "tr",
      {},
      columns.map((column) => cell(row, column)),
    ),
  );
  return element(
    "div",
    { className: "scroll" },
    element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, body)),
  );
}

// Figures are drawn one after another, so that the top of the page shows at once. Each has
// data-state: waiting, then drawn or failed.
let drawing = Promise.resolve();

function figure(name, caption, makePanels) {
  const canvas = element("div");
  let view;
  const save = async (type) => {
    const href = await view.toImageURL(type, type === "png" ? 3 : 1);
    element("a", { href, download: `${name.replace(/[^\w-]+/g, "_")}.${type}` }).click();
  };
  const button = (type) =>
    element("button", { onclick: () => save(type) }, `Save ${type.toUpperCase()}`);
  const node = element(
    "figure",
    {},
    canvas,
    element("figcaption", {}, element("span", {}, caption), button("svg"), button("png")),
  );
  Object.assign(node.dataset, { name, state: "waiting" });

  drawing = drawing.then(async () => {
    await new Promise((resolve) => setTimeout(resolve));
    if (!node.isConnected) return;
    try {
      view = new vega.View(vega.parse(figureSpec(makePanels())), {
        renderer: "svg",
        container: canvas,
      });
      await view.runAsync();
      node.dataset.state = "drawn";
    } catch (error) {
      node.dataset.state = "failed";
      canvas.textContent = `This figure could not be drawn: ${error.message}`;
      console.error(error);
    }
  });
  return node;
}
