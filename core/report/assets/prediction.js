// The bands of a prediction.

function pointsWithin({ x, y, sd }, [low, high]) {
  const inside = (_, i) => x[i] >= low && x[i] <= high;
  return { x: x.filter(inside), y: y.filter(inside), sd: sd.filter(inside) };
}

// Along a single input a prediction is a curve. Otherwise neighbours need not be alike.
function predictionPanel(series, input, asCurve) {
  const order = range(input.values.length).sort((a, b) => input.values[a] - input.values[b]);
  const pick = (values) => order.map((i) => values[i]);
  const [x, y, low, high] = [input.values, series.median, series.q05, series.q95].map(pick);
  const draws = [series.draw_1, series.draw_2, series.draw_3]
    .filter((draw) => draw && asCurve)
    .map(pick);
  const shown = extent(x, asCurve ? 0 : 0.03);
  const data = input.data && pointsWithin(input.data, shown);
  return {
    x: { domain: shown, title: input.name },
    y: {
      domain: extent([low, high, y, ...draws, data ? reachOf(data) : []].flat()),
      title: input.name === "row" ? "value" : "prediction",
    },
    legend: [
      ["median", BLUE, asCurve ? "stroke" : "circle"],
      ["90% interval", asCurve ? PALE_BLUE : MID_BLUE],
      ...(draws.length > 0 ? [["draws", ORANGE, "stroke"]] : []),
      ...(data ? [["data", INK, "circle"]] : []),
    ],
    layers: [
      asCurve ? band({ x, y: low, y2: high }, PALE_BLUE) : rules({ x, y: low, y2: high }, MID_BLUE),
      ...(data ? errorBars(data) : []),
      ...draws.map((draw) => line({ x, y: draw }, ORANGE, { strokeWidth: 0.7 })),
      asCurve ? line({ x, y }, BLUE) : dots({ x, y }, BLUE, { size: 10 }),
    ],
  };
}

// Bins lie along their axis if there is just one, and are otherwise counted.
function histogramPanel({ name, inputs, row, observed, q05, median, q95 }) {
  const onAxis =
    inputs.length === 2 &&
    /low$/.test(inputs[0].name) &&
    /high$/.test(inputs[1].name) &&
    inputs.every((input) => input.values.every(Number.isFinite));
  const [x, x2] = onAxis
    ? inputs.map((input) => input.values)
    : [0.5, 1.5].map((shift) => row.map((i) => i - row[0] + shift));
  const centres = x.map((low, i) => (low + x2[i]) / 2);
  const bar = (sign) => observed.map((k) => k + sign * Math.sqrt(k));
  const describe = (_, i) =>
    [
      ...inputs.map((input) => `${input.name} ${digits(input.values[i], 7)}`),
      `observed ${count(observed[i])}`,
      `expected ${digits(median[i], 4)}`,
      `pull ${fixed((observed[i] - median[i]) / Math.sqrt(median[i]), 2)}`,
    ].join("\n");
  const outline = {
    x: x.flatMap((low, i) => [low, x2[i]]),
    y: median.flatMap((value) => [value, value]),
  };
  return {
    x: {
      domain: extent([...x, ...x2], 0),
      title: onAxis ? (name ?? inputs[0].name.replace(/_low$/, "")) : "bin",
    },
    y: { domain: [0, extent([0, ...q95, ...bar(1)])[1]], title: "count" },
    legend: [
      ["median", BLUE, "stroke"],
      ["90% interval", PALE_BLUE],
      ["observed", INK, "circle"],
    ],
    layers: [
      bars({ x, x2, y: q05, y2: q95 }, PALE_BLUE),
      line(outline, BLUE),
      rules({ x: centres, y: bar(-1), y2: bar(1) }, INK),
      dots({ x: centres, y: observed }, INK),
      hints(
        x.map((low, i) => [low, x2[i]]),
        x.map(describe),
      ),
    ],
  };
}

function predictionPanels(series) {
  if (series.observed) return [histogramPanel(series)];
  const { inputs, row } = series;
  if (inputs.length === 0) return [predictionPanel(series, { name: "row", values: row }, false)];
  return inputs.map((input) =>
    predictionPanel(series, input, inputs.length === 1 && input.name !== "row"),
  );
}

function predictionPage({ name, series: all }) {
  title(
    "Prediction",
    name,
    `${plural(sum(all.map((series) => series.rows)), "row")}, from prediction.csv`,
  );
  for (const series of all.filter((each) => each.median && each.rows > 0)) {
    if (series.name) add(heading(series.name));
    const thinned =
      series.rows > series.row.length ? ` Thinned to ${plural(series.row.length, "row")}.` : "";
    for (const panel of predictionPanels(series)) {
      add(
        figure("prediction", `The median and the central 90% interval.${thinned}`, () => [
          { width: pageWidth(), height: 340, ...panel },
        ]),
      );
    }
  }
}
