// Measurements with error bars, against the model.

// With more points, each is drawn small.
const CROWDED = 300;
// An error bar this many times the median says next to nothing, and must not set a panel's range.
const HUGE_ERROR = 5;

// The values that a panel must show, to show the points that carry the information.
function reachOf({ y, sd }) {
  const limit = HUGE_ERROR * quantile(sorted(sd), 0.5) || Infinity;
  return y.flatMap((value, i) =>
    sd[i] > limit ? [] : [value - (sd[i] || 0), value + (sd[i] || 0)],
  );
}

function errorBars({ x, y, sd }) {
  const bar = (sign) => y.map((value, i) => value + sign * (sd[i] || 0));
  const crowded = x.length > CROWDED;
  return [
    rules({ x, y: bar(-1), y2: bar(1) }, GREY, { strokeWidth: crowded ? 0.4 : 0.9 }),
    dots({ x, y }, INK, { size: crowded ? 3 : 18 }),
  ];
}

function addSeries(name, { x_label, y_label, data, bands }) {
  const colours = [ORANGE, BLUE];
  const crowded = data.x.length > CROWDED;
  const curves = bands.flatMap(({ x, q05, median, q95 }, i) => [
    band({ x, y: q05, y2: q95 }, colours[i % 2], { fillOpacity: 0.22 }),
    line({ x, y: median }, colours[i % 2], { strokeWidth: crowded ? 1 : 1.6 }),
  ]);
  const reach = [reachOf(data), ...bands.flatMap((each) => [each.q05, each.q95])].flat();
  add(
    figure(
      `${name}-bands`,
      "Lines are medians over the posterior, and bands hold 90%. Long series are thinned evenly.",
      () => [
        {
          width: pageWidth(),
          height: 380,
          x: { title: x_label, domain: extent(data.x, 0.02) },
          y: { title: y_label, domain: extent(reach) },
          legend: [["data", INK, "circle"], ...bands.map((each, i) => [each.name, colours[i % 2]])],
          layers: crowded ? [...errorBars(data), ...curves] : [...curves, ...errorBars(data)],
        },
      ],
    ),
  );
}

function residualPanel(points, title) {
  const reach = 1.1 * extent([0, ...reachOf(points).map(Math.abs)], 0)[1];
  return {
    y: { domain: [-reach, reach], title },
    layers: [...errorBars(points), across(0, ORANGE, {})],
  };
}

function dataPanels({ label, along, x, y, expected, sd }, withData) {
  const place = { left: 0, top: 0, width: pageWidth(), height: withData ? 460 : 160 };
  const axis = { title: along, domain: extent(x, 0.02) };
  const lower = residualPanel({ x, y: y.map((value, i) => value - expected[i]), sd }, "residual");
  if (!withData) return [{ ...place, x: axis, ...lower }];
  const size = x.length > CROWDED ? 4 : 50;
  const upper = {
    y: { title: label, domain: extent([...reachOf({ y, sd }), ...expected]) },
    legend: [
      ["data", INK, "circle"],
      ["model", ORANGE, "diamond"],
    ],
    layers: errorBars({ x, y, sd }),
  };
  const model = dots({ x, y: expected }, ORANGE, { shape: "diamond", size });
  upper.layers.splice(x.length > CROWDED ? 2 : 0, 0, model);
  return withLowerPanel(place, axis, upper, lower);
}

function binnedPanel({ column, names, x, y, sd, rows }, place) {
  const axis = names
    ? binAxis({ label: column, names }).axis
    : { title: column, domain: extent(x, 0.06) };
  const panel = residualPanel({ x, y, sd }, "mean residual");
  const middles = [axis.domain[0], ...binCentres(x), axis.domain[1]];
  const describe = (at, i) =>
    `${column} ${names?.[i] ?? digits(at, 7)}\n${plural(rows[i], "row")}\n${withError(y[i], sd[i])}`;
  const strips = x.map((_, i) => middles.slice(i, i + 2));
  panel.layers.push(hints(strips, x.map(describe)));
  return { ...place, x: axis, ...panel };
}

// `withData` is false if another figure shows the data.
function addResiduals(name, residuals, withData) {
  const { along, x, y, expected, sd, binned = [] } = residuals;
  add(
    figure(
      `${name}-residuals`,
      "The data less the model at the best draw. Long series are thinned evenly, and points with " +
        "huge error bars may lie outside a panel.",
      () => dataPanels(residuals, withData),
      () => [
        [along, "observed", "expected", "sd"],
        ...x.map((at, i) => [at, y[i], expected[i], sd[i]]),
      ],
    ),
  );
  if (binned.length === 0) return;
  const rowsOf = (each) =>
    each.x.map((at, i) => [
      each.column,
      each.names?.[i] ?? at,
      each.rows[i],
      each.y[i],
      each.sd[i],
    ]);
  add(
    figure(
      `${name}-trends`,
      "Weighted means of all the residuals, against each column that the term reads. The error " +
        "bars leave out correlations between rows.",
      () => inRows(binned, 3, 170, binnedPanel),
      () => [["column", "at", "rows", "mean_residual", "sd"], ...binned.flatMap(rowsOf)],
    ),
  );
}
