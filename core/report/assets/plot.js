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
const FONT = "Helvetica, Arial, sans-serif";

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

// Unseen strips from the top of a panel to its foot, each with a text to show on hover.
function hints(edges, texts) {
  const enter = {
    x: { scale: "x", field: "x" },
    x2: { scale: "x", field: "x2" },
    y: { value: 0 },
    y2: { field: { group: "height" } },
    fill: { value: "transparent" },
    tooltip: { field: "text" },
  };
  return {
    values: texts.map((text, i) => ({ x: edges[i][0], x2: edges[i][1], text })),
    mark: { type: "rect", interactive: true, encode: { enter } },
  };
}

// The outline of a histogram.
const steps = (edges, heights) => ({
  x: heights.flatMap((_, i) => [edges[i], edges[i + 1]]),
  y: heights.flatMap((height) => [height, height]),
});

// Where a grid is above `level`. Its cells tile `domain` along x and the whole panel along y, with
// the lowest row first.
function contour({ width, height, values, domain }, level, style) {
  const fromTop = range(height).flatMap((j) =>
    values.slice((height - 1 - j) * width, (height - j) * width),
  );
  const enter = Object.fromEntries(Object.entries(style).map(([key, value]) => [key, { value }]));
  return {
    values: [{ width, height, values: fromTop }],
    transform: (panel) => {
      const [low, high] = panel.x.domain;
      const [left, right] = domain.map((x) => ((x - low) / (high - low)) * panel.width);
      const scale = [(right - left) / width, panel.height / height];
      return [{ type: "isocontour", thresholds: [level], scale, translate: [left, 0] }];
    },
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
  if (names) {
    const values = range(names.length).filter((i) => i >= low && i <= high);
    return { values, texts: values.map((i) => names[i]) };
  }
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

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, size) {
  ruler.font = `${size}px ${FONT}`;
  return ruler.measureText(text).width;
}

// Lines of at most `room` pixels, which end after a separator where they can. A script stays whole.
function wrapped(text, room, size) {
  const words = text.match(/(?:[\u2061\u2062][^\u2063]*|[^ _[/,])+[ _[/,]*|[ _[/,]+/gu) ?? [];
  const isLong = (word) => textWidth(word, size) > room && withoutMarks(word) === word;
  const lines = [""];
  for (const piece of words.flatMap((word) => (isLong(word) ? [...word] : [word]))) {
    if (lines.at(-1) && textWidth(lines.at(-1) + piece, size) > room) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines;
}

// An axis is {domain, title, type, labels, ticks, names, spec}. `ticks` is about how many,
// `names` label the values 0, 1, 2..., and `spec` goes to Vega as it is.
function axisSpec(name, axis, length) {
  const wanted = axis.ticks ?? Math.min(Math.max(3.5, length / (name === "x" ? 60 : 38)), 9);
  const titleFontSize = axis.title && textWidth(axis.title, 13) > length ? 11 : 13;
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
      title: axis.title && wrapped(axis.title, Math.max(length, 70), titleFontSize),
      titleFontSize,
      labels: axis.labels ?? true,
      values,
      encode: { labels: { update: { text: { scale: `${name}Text`, field: "value" } } } },
      ...axis.spec,
    },
  };
}

// The shapes of a legend's entries, beside Vega's own.
const DASHES = "M-1.4,0h0.7m0.35,0h0.7m0.35,0h0.7";

// Above the panel, in as many rows as the page's width needs.
function legendSpec(entries) {
  const widths = entries.map(([text]) => textWidth(text, 12) + 34);
  const columns =
    sum(widths) <= pageWidth()
      ? entries.length
      : Math.max(Math.floor(pageWidth() / Math.max(...widths)), 1);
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
        legendY: -6 - 16 * Math.ceil(entries.length / columns),
        columns,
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
    data.push({ name, values: each.values, transform: each.transform?.(panel) ?? [] });
    return { interactive: false, ...each.mark, from: { data: name }, clip: true, aria: false };
  });
  const [x, y] = [axisSpec("x", panel.x, width), axisSpec("y", panel.y, height)];
  const lines = [panel.title ?? []]
    .flat()
    .flatMap((text) => wrapped(text, panel.titleRoom ?? width, 12));
  const anchor = lines.some((text) => textWidth(text, 12) > width) ? "start" : "middle";
  const key = panel.legend ? legendSpec(panel.legend) : { scales: [] };
  const box = { x: left, y: top, width, height, stroke: GREY, strokeWidth: 0.8 };
  return {
    type: "group",
    name: `panel panel_${index}`,
    encode: { enter: Object.fromEntries(Object.entries(box).map(([k, value]) => [k, { value }])) },
    signals: [
      { name: "width", value: width },
      { name: "height", value: height },
    ],
    title: panel.title && { text: lines, frame: "group", anchor },
    scales: [...x.scales, ...y.scales, ...key.scales],
    axes: [x.axis, y.axis],
    legends: key.legends,
    marks,
  };
}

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
    labelLimit: 0,
    titleColor: INK,
    titleFont: FONT,
    titleFontWeight: "normal",
    titlePadding: 6,
  },
  legend: { labelColor: INK, labelFont: FONT, labelFontSize: 12, labelLimit: 0, symbolSize: 80 },
  title: { color: INK, font: FONT, fontSize: 12, fontWeight: "normal", offset: 4 },
};

function figureSpec(panels) {
  const data = [];
  const marks = panels.map((panel, index) => panelSpec(panel, index, data));
  // The round trip drops the keys whose value is undefined, which Vega would take as set.
  const plain = JSON.parse(JSON.stringify(marks));
  return { padding: 6, background: "white", config: FIGURE_STYLE, data, marks: plain };
}
