// The corner plot.

// Nearly all the draws, and the truth unless it is so far off that they would shrink to a dot.
function domainOf(parameter) {
  const ordered = sorted(parameter.draws);
  const [low, high] = extent([quantile(ordered, 0.001), quantile(ordered, 0.999)], 0);
  const near = Math.abs(parameter.truth - (low + high) / 2) < 3 * (high - low);
  const [from, to] = extent([low, high, near ? parameter.truth : NaN], 0.1);
  return [Math.max(from, parameter.min ?? -Infinity), Math.min(to, parameter.max ?? Infinity)];
}

// Positive draws that span decades on both sides of their median are a spike on a linear axis.
function onItsScale(parameter) {
  const { q05, median, q95, truth, min, max } = parameter;
  const spread = Math.min(median / q05, q95 / median);
  const summary = withError(parameter.mean, parameter.sd);
  if (!(spread > 10 && parameter.draws.every((x) => x > 0))) return { ...parameter, summary };
  const log = (x) => (x > 0 ? Math.log10(x) : undefined);
  return {
    name: `log₁₀ ${labelOf(parameter)}`,
    heading: labelOf(parameter),
    summary: `median ${statistic(parameter, "median")}`,
    draws: parameter.draws.map(Math.log10),
    truth: log(truth),
    min: log(min),
    max: log(max),
  };
}

function marginalPanel(parameter, domain) {
  const curve = density1d(parameter.draws, domain);
  const ordered = sorted(parameter.draws);
  const central = (p, fill) => {
    const [low, high] = [quantile(ordered, (1 - p) / 2), quantile(ordered, (1 + p) / 2)];
    const x = [low, ...curve.x.filter((value) => value > low && value < high), high];
    return band({ x, y: x.map((value) => interpolate(curve, value)), y2: 0 }, fill);
  };
  return {
    title: [parameter.heading ?? labelOf(parameter), parameter.summary],
    y: { domain: [0, 1.08], labels: false, ticks: 0 },
    layers: [
      central(0.95, PALE_BLUE),
      central(0.68, MID_BLUE),
      line(curve, BLUE),
      upright(parameter.truth, ORANGE),
    ],
  };
}

function interpolate({ x, y }, at) {
  const next = Math.max(
    x.findIndex((value) => value >= at),
    1,
  );
  return y[next - 1] + ((at - x[next - 1]) / (x[next] - x[next - 1])) * (y[next] - y[next - 1]);
}

function jointPanel(x, y, domainX, domainY) {
  const grid = density2d(x.draws, y.draws, domainX, domainY);
  return {
    layers: [
      contour(grid, grid.level(0.95), { fill: PALE_BLUE, stroke: MID_BLUE, strokeWidth: 0.8 }),
      contour(grid, grid.level(0.68), { fill: MID_BLUE, stroke: BLUE, strokeWidth: 0.8 }),
      upright(x.truth, ORANGE),
      across(y.truth, ORANGE),
    ],
  };
}

function cornerFigure(chosen) {
  const parameters = chosen.map(onItsScale);
  const truths = parameters.some((parameter) => parameter.truth !== undefined);
  const caption =
    "Dark and light regions hold 68% and 95% of the draws. Titles give the mean and sd." +
    (truths ? " Dashed lines mark the truths." : "");
  return figure("corner", caption, () => {
    const axes = parameters.map((each) => ({ title: labelOf(each), domain: domainOf(each) }));
    return triangle(axes, (column, row) =>
      column === row
        ? marginalPanel(parameters[row], axes[row].domain)
        : jointPanel(parameters[column], parameters[row], axes[column].domain, axes[row].domain),
    );
  });
}
