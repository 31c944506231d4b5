// The pulls and coverage of a calibration.

function pullPanel({ name, pulls }) {
  const finite = pulls.filter(Number.isFinite);
  const reach = Math.max(4, Math.ceil(extent(finite.map(Math.abs), 0)[1]));
  const bins = finite.length < 100 ? 16 : 32;
  const width = (2 * reach) / bins;
  const edges = range(bins + 1).map((i) => i * width - reach);
  const heights = Array(bins).fill(0);
  for (const pull of finite) heights[Math.min(Math.floor((pull + reach) / width), bins - 1)]++;
  const x = range(161).map((i) => (i - 80) / 20);
  const normal = x.map(
    (z) => (finite.length * width * Math.exp((-z * z) / 2)) / Math.sqrt(2 * Math.PI),
  );
  return {
    title: name,
    x: { domain: [-reach, reach], title: "(mean − truth) / sd" },
    y: {
      domain: [0, 1.08 * Math.max(...heights, ...normal, 1)],
      title: "trials",
      spec: { tickMinStep: 1 },
    },
    layers: [
      band({ ...steps(edges, heights), y2: 0 }, PALE_BLUE),
      line(steps(edges, heights), BLUE, { strokeWidth: 1 }),
      line({ x, y: normal }, INK, DASHED),
    ],
  };
}

// The central interval of probability p holds the truth if its rank is within p / 2 of one half.
function coveragePanel({ name, ranks }) {
  const x = range(101).map((i) => i / 100);
  const y = x.map(
    (p) => ranks.filter((rank) => Math.abs(rank - 0.5) <= p / 2 + 1e-6).length / ranks.length,
  );
  const spread = (sign) => x.map((p) => p + sign * 2 * Math.sqrt((p * (1 - p)) / ranks.length));
  return {
    title: name,
    x: { domain: [0, 1], title: "probability of the interval" },
    y: { domain: [0, 1], title: "coverage" },
    layers: [
      band({ x, y: spread(-1), y2: spread(1) }, "#e6eaef"),
      line({ x, y: x }, INK, DASHED),
      line({ x, y }, BLUE),
    ],
  };
}

// The verdict's own test, in standard errors.
const SIGNIFICANCE = 3.5;
const IDEALS = { bias: 0, pull_width: 1, coverage_68: 0.68, coverage_95: 0.95 };

// A parameter that a problem names has at least its worst statistic marked.
function isFailing(parameter, key, problems) {
  const miss = (of) => Math.abs(parameter[of]?.value - IDEALS[of]) / parameter[of]?.error || 0;
  const words = problems.flatMap((problem) => problem.split(/[.,:;]?(?: |$)/));
  if (!` ${words.join(" ")} `.includes(` ${parameter.name} `)) return false;
  return miss(key) >= Math.min(SIGNIFICANCE, Math.max(...Object.keys(IDEALS).map(miss)));
}

function calibrationPage(content) {
  const { name, problems, trials, parameters, parameter_count } = content;
  title("Calibration", name, `${plural(trials, "mock data set")}, each of which is in trials.csv`);
  addVerdict(
    content,
    "The calibration",
    "A sound fit has a bias of 0, a pull width of 1, and coverages of 0.68 and 0.95.",
  );
  const value = (name, key) =>
    numberColumn(parameters, name, key, (number, row) => toError(number, row.quoted_sd));
  const measured = (name, key) => ({
    name,
    cell: (each) => `${fixed(each[key]?.value, 2)} ± ${fixed(each[key]?.error, 2)}`,
    value: (each) => Number(each[key]?.value),
    flagged: (each) => isFailing(each, key, problems),
  });
  add(
    table("calibration", parameters, [
      PARAMETER_COLUMN,
      value("Mean", "mean"),
      value("Quoted sd", "quoted_sd"),
      value("Scatter", "scatter"),
      measured("Bias (sd)", "bias"),
      measured("Pull width", "pull_width"),
      measured("68% coverage", "coverage_68"),
      measured("95% coverage", "coverage_95"),
    ]),
  );
  const plotted = parameters.filter((each) => each.pulls?.length > 0);
  if (plotted.length === 0) return;
  if (plotted.length < parameter_count)
    add(note(`The figures show ${plotted.length} of ${plural(parameter_count, "parameter")}.`));
  const panels = (draw) => () =>
    inRows(plotted, 3, 180, (each, place) => ({ ...place, ...draw(each) }));
  add(
    heading("Pulls"),
    figure("pulls", "The dashed curve is the standard normal.", panels(pullPanel)),
    heading("Coverage"),
    figure(
      "coverage",
      "How often a central interval holds the truth. The grey band is two standard errors about the ideal.",
      panels(coveragePanel),
    ),
  );
}
