// Tables, on the page and as files.
//
// A column is {name, cell(row), value(row), tex(row), text, flagged(row), shown}. `value` is the
// cell in full, for CSV; `text` marks a column of words.

// In CSS pixels: A4, less a browser's margins.
const PRINTED_WIDTH = 680;

// Quoted, and guarded so that no spreadsheet runs it.
function csvCell(value) {
  if (typeof value === "number") return String(value);
  const text = withoutMarks(String(value ?? ""));
  const guarded = /^\s*[=+\-@]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text;
  return /[",\r\n]/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

// The first row holds the names.
function saveCsv(name, rows) {
  const lines = rows.map((row) => `${row.map(csvCell).join(",")}\n`);
  download(name, "csv", new Blob(lines, { type: "text/csv" }));
}

function saveLatex(name, rows, columns) {
  const number = (text) => escapeTex(text).replace(/e\+?(\$-\$)?(\d+)/g, power);
  const power = (_, minus, exponent) => `$\\times 10^{${minus ? "-" : ""}${exponent}}$`;
  const cell = (row, column) =>
    column.tex?.(row) ?? (column.text ? escapeTex : number)(String(column.cell(row) ?? ""));
  const line = (cells) => `${cells.join(" & ").replaceAll("$$", "${}$")} \\\\`;
  const lines = [
    `\\begin{tabular}{${columns.map((column) => (column.text ? "l" : "r")).join("")}}`,
    "\\hline",
    line(columns.map((column) => escapeTex(column.name))),
    "\\hline",
    ...rows.map((row) => line(columns.map((column) => cell(row, column)))),
    "\\hline",
    "\\end{tabular}\n",
  ];
  download(name, "tex", new Blob([lines.join("\n")], { type: "application/x-tex" }));
}

function tableCell(row, column) {
  const text = String(column.cell(row) ?? "");
  const pieces = typeset(text, (piece, up) => element(up ? "sup" : "sub", {}, piece));
  const classes = [column.text && "text", column.flagged?.(row) && "flagged"];
  return element(
    "td",
    { className: classes.filter(Boolean).join(" ") },
    element("span", {}, pieces),
  );
}

// Says when the table scrolls, and how much smaller it must be printed to lose no column.
function watchSize(frame, grid, sign) {
  new ResizeObserver(() => {
    const ways = [
      frame.scrollWidth > frame.clientWidth + 1 && "columns →",
      frame.scrollHeight > frame.clientHeight + 1 && "rows ↓",
    ].filter(Boolean);
    sign.textContent = ways.length > 0 ? `Scroll for more ${ways.join(" and ")}` : "";
    if (grid.style.getPropertyValue("--printed-size")) return;
    grid.style.width = "max-content";
    grid.style.setProperty("--printed-size", Math.min(1, PRINTED_WIDTH / grid.offsetWidth));
    grid.style.width = "";
  }).observe(frame);
}

function table(name, rows, allColumns) {
  const columns = allColumns.filter((column) => column.shown ?? true);
  const head = columns.map(({ name, text }) =>
    element("th", { className: text ? "text" : "" }, name),
  );
  const body = rows.map((row) =>
    element(
      "tr",
      {},
      columns.map((column) => tableCell(row, column)),
    ),
  );
  const grid = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, head)),
    element("tbody", {}, body),
  );
  const frame = element("div", { className: "scroll" }, grid);
  const sign = element("span");
  watchSize(frame, grid, sign);

  const values = (row) => columns.map((column) => (column.value ?? column.cell)(row));
  const tools = element(
    "div",
    { className: "tools" },
    sign,
    button("Save LaTeX", () => saveLatex(name, rows, columns)),
    button("Save CSV", () => saveCsv(name, [columns.map((c) => c.name), ...rows.map(values)])),
  );
  const node = element("div", {}, frame, tools);
  node.dataset.table = name;
  return node;
}

const textColumn = (name, key) => ({ name, text: true, cell: (row) => row[key] });

// A column of the numbers `row[key]`, which is left out if no row has one.
function numberColumn(rows, name, key, format, flagged) {
  return {
    name,
    flagged,
    shown: rows.some((row) => row[key] !== undefined),
    cell: (row) => (row[key] === undefined ? "–" : format(row[key], row)),
    value: (row) => (row[key] === undefined ? "" : Number(row[key])),
  };
}

const PARAMETER_COLUMN = {
  name: "Parameter",
  text: true,
  cell: (each) => each.name + (each.label ? ` (${labelOf(each)})` : ""),
  value: (each) => each.name,
  tex: texLabelOf,
};
