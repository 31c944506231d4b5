// A figure on the page: drawing, zooming, hints on hover, and saving.

const vega = (() => {
  const { transforms } = vegaModules["vega-dataflow"];
  for (const name of ["transforms", "view-transforms", "encode", "geo"]) {
    Object.assign(transforms, vegaModules[`vega-${name}`]);
  }
  return { ...vegaModules["vega-parser"], ...vegaModules["vega-view"] };
})();

// In pixels. A shorter drag is a click.
const SHORTEST_DRAG = 6;
// Pixels of a saved PNG for each one on the page.
const PNG_SCALE = 3;

// Firefox has no baseline-shift, so each script moves the line and the next piece moves it back.
function raiseScripts(svg) {
  const span = (text, attributes) => {
    const node = document.createElementNS(svg.namespaceURI, "tspan");
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    node.textContent = text;
    return node;
  };
  for (const node of svg.querySelectorAll("text, tspan")) {
    if (node.children.length > 0 || withoutMarks(node.textContent) === node.textContent) continue;
    const pieces = typeset(node.textContent, (text, up) => [
      span(text, { dy: up ? -5 : 3, "font-size": "75%" }),
      span("\u200b", { dy: up ? 5 : -3 }),
    ]);
    node.replaceChildren(...pieces.flat());
  }
}

async function saveImage(name, svg, type) {
  const blob = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  if (type === "svg") return download(name, type, blob);
  const image = element("img", { src: URL.createObjectURL(blob) });
  await image.decode();
  const [width, height] = [PNG_SCALE * image.width, PNG_SCALE * image.height];
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  canvas.toBlob((png) => download(name, type, png));
}

const hint = element("div", { className: "hint", role: "tooltip", hidden: true });
document.body.append(hint);

function showHint(handler, event, item, text) {
  Object.assign(hint, { hidden: !text, textContent: text ?? "" });
  if (!text) return;
  const left = Math.min(event.clientX + 12, innerWidth - hint.offsetWidth - 20);
  Object.assign(hint.style, { left: `${left}px`, top: `${event.clientY + 14}px` });
}

// Calls zoom(index, from, to) after a drag across that panel, with the ends as parts of its width.
function watchDrags(canvas, zoom) {
  canvas.onmousedown = (down) => {
    const boxes = [...canvas.querySelectorAll(".panel > g > .background")].map((panel) =>
      panel.getBoundingClientRect(),
    );
    const index = boxes.findIndex(
      (box) =>
        down.x >= box.left && down.x <= box.right && down.y >= box.top && down.y <= box.bottom,
    );
    if (index < 0 || down.button !== 0) return;
    down.preventDefault();
    const box = boxes[index];
    const ends = ({ x }) =>
      [down.x, Math.min(Math.max(x, box.left), box.right)].sort((a, b) => a - b);
    const brush = document.body.appendChild(element("div", { className: "brush" }));
    document.onmousemove = (move) => {
      const [left, right] = ends(move);
      brush.style.cssText = `left: ${left}px; width: ${right - left}px; top: ${box.top}px; height: ${box.height}px`;
    };
    document.onmouseup = (up) => {
      brush.remove();
      document.onmousemove = document.onmouseup = null;
      const [left, right] = ends(up);
      if (right - left < SHORTEST_DRAG) return;
      zoom(index, (left - box.left) / box.width, (right - box.left) / box.width);
    };
  };
}

// Figures are drawn one after another, so that the top of the page shows at once. Each has
// data-state: waiting, then drawn or failed.
let drawing = Promise.resolve();

// `makePanels()` is called again for each new width of the page. `csv()` gives the figure's numbers.
function figure(name, caption, makePanels, csv) {
  const canvas = element("div", { title: "Drag across a panel to zoom" });
  let [panels, view, drawnWidth] = [[], null, pageWidth()];
  // Panels that share an x axis zoom together.
  const zooms = new Map();
  const axisOf = (panel) => `${panel.left} ${panel.x.domain}`;
  const domainOf = (panel) => zooms.get(axisOf(panel)) ?? panel.x.domain;

  const render = async () => {
    drawnWidth = pageWidth();
    panels = makePanels();
    const zoomed = panels.map((each) => ({ ...each, x: { ...each.x, domain: domainOf(each) } }));
    view?.finalize();
    view = new vega.View(vega.parse(figureSpec(zoomed)), {
      renderer: "svg",
      container: canvas,
      tooltip: showHint,
    });
    await view.runAsync();
    raiseScripts(canvas.querySelector("svg"));
  };
  const draw = () => {
    node.dataset.state = "waiting";
    whole.hidden = zooms.size === 0;
    drawing = drawing.then(async () => {
      await new Promise((resolve) => setTimeout(resolve));
      if (!node.isConnected) return;
      try {
        await render();
        node.dataset.state = "drawn";
      } catch (error) {
        node.dataset.state = "failed";
        canvas.textContent = `This figure could not be drawn: ${error.message}`;
        console.error(error);
      }
    });
  };

  const whole = button("Zoom out", () => {
    zooms.clear();
    draw();
  });
  canvas.ondblclick = whole.onclick;
  watchDrags(canvas, (index, ...parts) => {
    const [low, high] = domainOf(panels[index]);
    zooms.set(
      axisOf(panels[index]),
      parts.map((part) => low + part * (high - low)),
    );
    draw();
  });
  addEventListener("resize", () => {
    if (node.dataset.state === "drawn" && pageWidth() !== drawnWidth) draw();
  });

  const save = (type) =>
    button(`Save ${type.toUpperCase()}`, () => saveImage(name, canvas.querySelector("svg"), type));
  const tools = [
    whole,
    save("svg"),
    save("png"),
    csv && button("Save CSV", () => saveCsv(name, csv())),
  ];
  const node = element(
    "figure",
    {},
    canvas,
    element("figcaption", {}, element("span", {}, caption), tools),
  );
  node.dataset.name = name;
  draw();
  return node;
}
