// The bands of a prediction.

// Along a single input a prediction is a curve. Otherwise neighbours need not be alike.
function predictionPanel(series, input, asCurve) {
  const order = range(input.values.length).sort((a, b) => input.values[a] - input.values[b]);
  const pick = (values) => order.map((i) => values[i]);
  const [x, y, low, high] = [input.values, series.median, series.q05, series.q95].map(pick);
  const draws = [series.draw_1, series.draw_2, series.draw_3].filter((draw) => draw && asCurve).map(pick);
  const observed = series.observed ? pick(series.observed) : [];
  return {
    x: { domain: extent(x, asCurve ? 0 : 0.03), title: input.name },
    y: { domain: extent([low, high, y, observed, ...draws].flat()), title: series.observed ? "count" : "prediction" },
    legend: [
      ["median", BLUE, asCurve ? "stroke" : "circle"],
      ["90% interval", asCurve ? PALE_BLUE : MID_BLUE],
      ...(draws.length > 0 ? [["draws", ORANGE, "stroke"]] : []),
      ...(series.observed ? [["observed", INK, "circle"]] : []),
    ],
    layers: [
      asCurve ? band({ x, y: low, y2: high }, PALE_BLUE) : rules({ x, y: low, y2: high }, MID_BLUE),
      ...draws.map((draw) => line({ x, y: draw }, ORANGE, { strokeWidth: 0.7 })),
      asCurve ? line({ x, y }, BLUE) : dots({ x, y }, BLUE, { size: 10 }),
      series.observed && dots({ x, y: observed }, INK, { size: 10 }),
    ],
  };
}

function predictionPage({ series: all }) {
  title("Prediction", `${plural(all[0].rows, "row")}, all of which are in prediction.csv`);
  for (const series of all.filter((each) => each.median && each.rows > 0)) {
    if (series.name) add(heading(series.name));
    const byRow = { name: series.observed ? "bin" : "row", values: series.row.map((row) => row + 1) };
    const listed = series.inputs.length === 0 || (series.observed && series.inputs.length > 1);
    const inputs = listed ? [byRow] : series.inputs;
    const asCurve = !listed && !series.observed && inputs.length === 1 && inputs[0].name !== "row";
    const thinned = series.rows > series.row.length ? ` Thinned to ${plural(series.row.length, "row")}.` : "";
    for (const input of inputs) {
      add(figure("prediction", `The median and the central 90% interval.${thinned}`, () => [
        { width: PAGE_WIDTH, height: 340, ...predictionPanel(series, input, asCurve) },
      ]));
    }
  }
}
