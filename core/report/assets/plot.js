// Vega specifications. A figure is a list of panels, and a panel is two axes and some layers.
// Data have fixed field names, so users' text is only ever a value or a title.

const INK = "#1d2733";
const BLUE = "#1f5fa8";
const PALE_BLUE = "#b9d3ee";
const MID_BLUE = "#5b93cf";
const ORANGE = "#d9730d";
const GREY = "#8794a1";
const RED = "#b3261e";
const CHAIN_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const PAGE_WIDTH = 940;

const range = (length) => Array.from({ length }, (_, i) => i);
const sum = (values) => values.reduce((a, b) => a + b, 0);

// The least and greatest finite values, each moved out by `margin` of their distance.
function extent(values, margin = 0.04) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low > high) return [0, 1];
  const pad = high > low ? margin * (high - low) : Math.abs(low) * 0.05 || 0.5;
  return [low - pad, high + pad];
}

// From {x: [...], y: [...]} to [{x, y}, ...], without the rows that cannot be drawn. A single
// number stands for a whole column.
function records(columns) {
  const entries = Object.entries(columns);
  const length = entries.find(([, column]) => Array.isArray(column))?.[1].length ?? 1;
  const row = (i) => entries.map(([key, cell]) => [key, Array.isArray(cell) ? cell[i] : cell]);
  return range(length)
    .map((i) => Object.fromEntries(row(i)))
    .filter((record) => Object.values(record).every(Number.isFinite));
}

// Columns are named for the channels that they fill: x, y, x2 and y2.
function layer(type, columns, style, channels = {}) {
  for (const [key, value] of Object.entries(style)) channels[key] = { value };
  for (const key of Object.keys(columns)) channels[key] = { scale: key[0], field: key };
  return { values: records(columns), mark: { type, encode: { enter: channels } } };
}

const line = (columns, stroke, style = {}) =>
  layer("line", columns, { stroke, strokeWidth: 1.6, strokeJoin: "round", ...style });
const band = (columns, fill, style = {}) => layer("area", columns, { fill, ...style });
const bars = (columns, fill, style = {}) => layer("rect", columns, { fill, ...style });
const dots = (columns, fill, style = {}) => layer("symbol", columns, { fill, size: 16, ...style });
const rules = (columns, stroke, style = {}) => layer("rule", columns, { stroke, ...style });
const SLANTED = { labelAngle: -45, labelAlign: "right", labelOverlap: false };
const DASHED = { strokeDash: [4, 3], strokeWidth: 1.2 };
const across = (y, stroke, style = DASHED) =>
  layer("rule", { y }, { stroke, x: 0, ...style }, { x2: { field: { group: "width" } } });
const upright = (x, stroke, style = DASHED) =>
  layer("rule", { x }, { stroke, y: 0, ...style }, { y2: { field: { group: "height" } } });

// The outline of a histogram.
const steps = (edges, heights) => ({
  x: heights.flatMap((_, i) => [edges[i], edges[i + 1]]),
  y: heights.flatMap((height) => [height, height]),
});

// Where a grid is above `level`. The grid's cells tile the panel, with the lowest row first.
function contour({ width, height, values }, level, style) {
  const fromTop = range(height).flatMap((j) =>
    values.slice((height - 1 - j) * width, (height - j) * width),
  );
  const enter = Object.fromEntries(Object.entries(style).map(([key, value]) => [key, { value }]));
  return {
    values: [{ width, height, values: fromTop }],
    transform: (panel) => [
      {
        type: "isocontour",
        thresholds: [level],
        scale: [panel.width / width, panel.height / height],
      },
    ],
    mark: {
      type: "path",
      encode: { enter },
      transform: [{ type: "geopath", field: "datum.contour" }],
    },
  };
}

// About `wanted` round values within an axis, and their texts. `inset` keeps that part of it clear
// at each end, where a neighbouring panel has its own.
function ticksOf(axis, wanted) {
  const {
    domain: [low, high],
    type,
    names,
    inset = 0,
  } = axis;
  if (names) return { values: range(names.length), texts: names };
  const multiples = (from, to, step) =>
    range(Math.max(Math.floor(to / step + 1e-9) - Math.ceil(from / step - 1e-9) + 1, 0) || 0).map(
      (i) => (Math.ceil(from / step - 1e-9) + i) * step,
    );
  if (type === "log") {
    const decades = Math.ceil(Math.log10(high / low) / (wanted + 1));
    const values = multiples(Math.log10(low), Math.log10(high), decades).map((p) => 10 ** p);
    return { values, texts: values.map((value) => toError(value, value * 10.1)) };
  }
  const rough = (high - low) / wanted;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit * 1.3 >= rough) ?? 10);
  const values = multiples(low + inset * (high - low), high - inset * (high - low), step);
  if (values.length < 2 && wanted < 10) return ticksOf(axis, wanted * 1.5);
  return { values, texts: values.map((value) => toError(value, step * 10.1)) };
}

// An axis is {domain, title, type, labels, ticks, names, spec}. `ticks` is about how many,
// `names` label the values 0, 1, 2..., and `spec` goes to Vega as it is.
function axisSpec(name, axis, length) {
  const wanted = axis.ticks ?? Math.min(Math.max(3.5, length / (name === "x" ? 60 : 38)), 9);
  const { values, texts } = wanted === 0 ? { values: [], texts: [] } : ticksOf(axis, wanted);
  const span = name === "x" ? [0, length] : [length, 0];
  return {
    scales: [
      { name, type: axis.type ?? "linear", domain: axis.domain, range: span, zero: false },
      { name: `${name}Text`, type: "ordinal", domain: values, range: texts },
    ],
    axis: {
      scale: name,
      orient: name === "x" ? "bottom" : "left",
      title: axis.title,
      titleLimit: Math.max(length, 110),
      labels: axis.labels ?? true,
      values,
      encode: { labels: { update: { text: { scale: `${name}Text`, field: "value" } } } },
      ...axis.spec,
    },
  };
}

function legendSpec(entries, width) {
  const scale = (name, field) => ({
    name,
    type: "ordinal",
    domain: entries.map((entry) => entry[0]),
    range: entries.map(field),
  });
  return {
    scales: [scale("key", (entry) => entry[1]), scale("keyShape", (entry) => entry[2] ?? "square")],
    legends: [
      {
        fill: "key",
        stroke: "key",
        shape: "keyShape",
        orient: "none",
        legendX: 0,
        legendY: -22,
        direction: "horizontal",
        columnPadding: 14,
      },
    ],
  };
}

// A panel is {left, top, width, height, x, y, layers, title, legend}. A legend's entries are
// [text, colour, shape].
function panelSpec(panel, index, data) {
  const { left = 0, top = 0, width, height } = panel;
  const marks = panel.layers.filter(Boolean).map((each, i) => {
    const name = `data_${index}_${i}`;
    data.push({ name, values: each.values, transform: each.transform?.(panel) });
    return { ...each.mark, from: { data: name }, clip: true, aria: false };
  });
  const [x, y] = [axisSpec("x", panel.x, width), axisSpec("y", panel.y, height)];
  const key = panel.legend ? legendSpec(panel.legend, width) : { scales: [] };
  const box = { x: left, y: top, width, height, stroke: GREY, strokeWidth: 0.8 };
  return {
    type: "group",
    encode: { enter: Object.fromEntries(Object.entries(box).map(([k, value]) => [k, { value }])) },
    signals: [
      { name: "width", value: width },
      { name: "height", value: height },
    ],
    title: panel.title && { text: panel.title, frame: "group", limit: width + 10 },
    scales: [...x.scales, ...y.scales, ...key.scales],
    axes: [x.axis, y.axis],
    legends: key.legends,
    marks,
  };
}

const FONT = "Helvetica, Arial, sans-serif";
const FIGURE_STYLE = {
  axis: {
    domain: false,
    tickColor: GREY,
    tickSize: 4,
    labelColor: INK,
    labelFont: FONT,
    labelFontSize: 11,
    labelOverlap: "parity",
    labelSeparation: 5,
    labelLimit: 110,
    titleColor: INK,
    titleFont: FONT,
    titleFontSize: 13,
    titleFontWeight: "normal",
    titlePadding: 6,
  },
  legend: { labelColor: INK, labelFont: FONT, labelFontSize: 12, labelLimit: 260, symbolSize: 80 },
  title: { color: INK, font: FONT, fontSize: 12, fontWeight: "normal", offset: 4 },
};

function figureSpec(panels) {
  const data = [];
  const marks = panels.map((panel, index) => panelSpec(panel, index, data));
  // The round trip drops the keys whose value is undefined, which Vega would take as set.
  return JSON.parse(
    JSON.stringify({ padding: 6, background: "white", config: FIGURE_STYLE, data, marks }),
  );
}

// Places cells in rows that fill the page. `draw(cell, place)` gives one cell's panels.
function inRows(cells, columns, height, draw) {
  const [gapX, gapY] = [84, 70];
  const perRow = Math.min(columns, Math.max(cells.length, 2));
  const width = Math.floor((PAGE_WIDTH + gapX) / perRow) - gapX;
  return cells.flatMap((cell, i) =>
    draw(
      cell,
      {
        left: (i % perRow) * (width + gapX),
        top: Math.floor(i / perRow) * (height + gapY),
        width,
        height,
      },
      i,
    ),
  );
}

// The lower triangle of a matrix of panels. `draw(column, row)` gives one panel's content, and for
// those on the diagonal its y axis too.
function triangle(axes, draw) {
  const gap = 8;
  const side = Math.min(300, Math.floor((PAGE_WIDTH + gap) / axes.length) - gap);
  const ticks = side < 130 ? 3.5 : side < 250 ? 4.5 : 6;
  const shown = (axis, labels, spec) => ({
    domain: axis.domain,
    title: labels ? axis.title : undefined,
    labels,
    ticks,
    spec,
    inset: 0.05,
  });
  const slanted = side < 250 ? { ...SLANTED, minExtent: 40 } : {};
  return axes.flatMap((y, row) =>
    axes.slice(0, row + 1).map((x, column) => ({
      left: column * (side + gap),
      top: row * (side + gap),
      width: side,
      height: side,
      x: shown(x, row === axes.length - 1, row === axes.length - 1 ? slanted : {}),
      y: shown(y, column === 0, { minExtent: column === 0 ? 46 : 0 }),
      ...draw(column, row),
    })),
  );
}
