// Several fits side by side.

const resultColour = (index) => CHAIN_COLOURS[index % CHAIN_COLOURS.length];

function scoreTable(results) {
  const decimals = (name, key, places) =>
    numberColumn(results, name, key, (value) => fixed(value, places));
  return table("comparison", results, [
    { ...textColumn("Fit", "name"), flagged: (result) => !result.ok },
    decimals("Parameters", "free_parameters", 0),
    decimals("ln Z", "log_evidence", 3),
    decimals("ln B", "log_bayes_factor", 3),
    decimals("Error of ln B", "log_bayes_factor_error", 3),
    decimals("Best −2 ln L", "chi2", 2),
    decimals("Δχ²", "delta_chi2", 2),
    decimals("elpd", "elpd", 2),
    decimals("Δ elpd", "delta_elpd", 2),
    decimals("Error of Δ elpd", "delta_elpd_error", 2),
    numberColumn(
      results,
      "Largest Pareto k",
      "largest_pareto_k",
      (k) => fixed(k, 2),
      (result) => result.unreliable > 0,
    ),
  ]);
}

function shiftTable(results) {
  const rows = results.flatMap((result) =>
    result.parameters.map((parameter) => ({ ...parameter, fit: result.name })),
  );
  const order = [...new Set(rows.map((row) => row.name))];
  rows.sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
  return table("shifts", rows, [
    PARAMETER_COLUMN,
    textColumn("Fit", "fit"),
    numberColumn(rows, "Mean", "mean", (mean, row) => toError(mean, row.sd)),
    numberColumn(rows, "sd", "sd", (sd) => toError(sd, sd)),
    numberColumn(rows, "Shift, in sd", "shift", (shift) => fixed(shift, 2)),
  ]);
}

// `draws[i]` of a parameter are those of result i, or null if it has no such parameter.
function overlayFigure(results, parameters) {
  const eachWith = (needed, draw) =>
    results.flatMap((_, i) =>
      needed.every((each) => each.draws[i]) ? draw(i, resultColour(i)) : [],
    );
  const caption = "Contours hold 68% and 95% of each fit's draws.";
  return figure("overlay", caption, () => {
    const axes = parameters.map((each) => ({
      title: labelOf(each),
      domain: extent(
        eachWith([each], (i) => domainOf({ ...each, draws: each.draws[i] })),
        0,
      ),
    }));
    const marginal = (at) => ({
      y: { domain: [0, 1.08], labels: false, ticks: 0 },
      legend: at === 0 ? results.map(({ name }, i) => [name, resultColour(i)]) : undefined,
      layers: eachWith([parameters[at]], (i, colour) =>
        line(density1d(parameters[at].draws[i], axes[at].domain), colour),
      ),
    });
    const joint = (column, row) => ({
      layers: eachWith([parameters[column], parameters[row]], (i, colour) => {
        const [x, y] = [parameters[column].draws[i], parameters[row].draws[i]];
        const grid = density2d(x, y, axes[column].domain, axes[row].domain);
        const style = { fill: colour, fillOpacity: 0.2, stroke: colour };
        return [0.95, 0.68].map((p) => contour(grid, grid.level(p), style));
      }),
    });
    return triangle(axes, (column, row) => (column === row ? marginal(row) : joint(column, row)));
  });
}

function comparisonPage({ comparison, plotted = [] }) {
  const results = comparison.results.map((result) => ({ ...result, ...result.loo }));
  title("Comparison", results.map((result) => result.name).join(", "), "Each against the first");
  addVerdict(comparison, "The comparison");
  add(
    scoreTable(results),
    note(
      "A fit does better than the first if its ln B or its Δ elpd, the gain in leave-one-out " +
        "score, is positive, or if its Δχ² is negative.",
    ),
    heading("Parameters"),
    shiftTable(results),
    note("A shift is from the first fit that has the parameter, in units of that fit's sd."),
  );
  if (plotted.length > 0) add(overlayFigure(results, plotted));
}
