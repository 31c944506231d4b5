// The curves and contour maps of a scan or a profile.

// Twice the fall in log-likelihood that bounds 68.3% and 95.4%, for one and for two parameters.
const FALLS_1D = [1, 4];
const FALLS_2D = [2.296, 6.18];

// The cells of a map are centred on the grid's points.
const gridDomain = ({ first, last, points }) => {
  const half = (last - first) / (points - 1) / 2;
  return [first - half, last + half];
};

// To the second digit of the narrowest interval, or else of the grid's step.
function onAxis(value, axis) {
  const width = axis.intervals[0].high - axis.intervals[0].low;
  const step = (axis.last - axis.first) / (axis.points - 1);
  return toError(value, width > 0 && width < Infinity ? width / 20 : step);
}

function curvePanel(axis, isFirst) {
  const columns = { x: axis.x, y: axis.delta_chi2.map((fall) => Math.min(fall, 1e4)) };
  const legend = [
    ["68.27%", GREY, DASHES],
    ["95.45%", RED, DASHES],
    ...(axis.truth === undefined ? [] : [["truth", ORANGE, DASHES]]),
  ];
  return {
    title: `best ${labelOf(axis)} = ${onAxis(axis.best, axis)}`,
    y: { domain: [-0.4, 12], title: "−2 Δ log L", spec: isFirst ? {} : { orient: "right" } },
    legend: isFirst ? legend : undefined,
    layers: [
      across(FALLS_1D[0], GREY),
      across(FALLS_1D[1], RED),
      line(columns, BLUE),
      axis.x.length <= 150 && dots(columns, BLUE),
      upright(axis.truth, ORANGE),
    ],
  };
}

// Contours are interpolated in the root of the fall, which is linear near a peak. So a coarse
// grid places them better than it would in the log-likelihood itself.
function mapPanel(x, y, delta_chi2) {
  const values = delta_chi2.map((fall) => -Math.min(Math.sqrt(Math.max(fall, 0)), 1e3));
  const grid = { width: x.points, height: y.points, values, domain: gridDomain(x) };
  const far = [100, 30, 10, 5].map((root) =>
    contour(grid, -root, { fill: BLUE, fillOpacity: 0.04, stroke: PALE_BLUE }),
  );
  return {
    layers: [
      ...far,
      contour(grid, -Math.sqrt(FALLS_2D[1]), { fill: PALE_BLUE, stroke: MID_BLUE }),
      contour(grid, -Math.sqrt(FALLS_2D[0]), { fill: MID_BLUE, stroke: BLUE }),
      upright(x.truth, ORANGE),
      across(y.truth, ORANGE),
      dots({ x: x.best, y: y.best }, INK, { shape: "cross", size: 50 }),
    ],
  };
}

// An end that is not a crossing says what stopped it.
function intervalTable(axes) {
  const end = (name, level, side) => ({
    name: `${name} ${side}`,
    value: (axis) => Number(axis.intervals[level][side] ?? NaN),
    cell: (axis) => {
      const { [side]: value, [`${side}_at_bound`]: atBound } = axis.intervals[level];
      if (value === null) return "off the grid";
      return onAxis(value, axis) + (atBound ? " (bound)" : "");
    },
  });
  return table("intervals", axes, [
    PARAMETER_COLUMN,
    numberColumn(axes, "Best", "best", onAxis),
    ...["68.27%", "95.45%"].flatMap((name, i) => [end(name, i, "low"), end(name, i, "high")]),
    numberColumn(axes, "Truth", "truth", onAxis),
  ]);
}

function gridFigure(name, opening, axes) {
  const maps =
    " Blue regions are 68% and 95% (−2 Δ log L of 2.30 and 6.18), faint ones 25, 100, 900 and " +
    "10,000, and the cross is the best point.";
  return figure(name, opening + (axes.length > 1 ? maps : ""), () =>
    triangle(
      axes.map((axis) => ({ title: labelOf(axis), domain: gridDomain(axis) })),
      (column, row) =>
        column === row
          ? curvePanel(axes[row], row === 0 || isNarrow())
          : mapPanel(axes[column], axes[row], axes[row].maps[column]),
    ),
  );
}

function addGridWarnings(axes) {
  const warn = (faulty, headline, advice) => {
    const names = axes.filter(faulty).map((axis) => axis.name);
    if (names.length > 0) add(verdict(false, headline, `${advice} ${names.join(", ")}.`));
  };
  const atEdge = ({ best, first, last }) => best === first || best === last;
  warn(atEdge, "The best point lies on the edge of the grid.", "Widen the range of");
  warn(
    (axis) => !atEdge(axis) && axis.delta_chi2.filter((fall) => fall < 9).length < 3,
    "The grid is too coarse to measure the peak's width.",
    "Narrow the range of",
  );
}

function scanPage({ name, axes, points, best, cautions = [] }) {
  const facts = `${plural(points, "point")} · best log-likelihood ${fixed(best ?? -Infinity, 3)}`;
  title("Scan", name, facts);
  if (best === null)
    return add(verdict(false, "The likelihood vanishes at every point.", "Move the grid."));
  if (axes.length === 0) return;
  addGridWarnings(axes);
  add(
    ...cautions.map(note),
    intervalTable(axes),
    note(
      "These intervals are interpolated on the grid, and hold the parameters that were not " +
        "scanned fixed. `profile` finds exact ones, with all the others free.",
    ),
    gridFigure("scan", "Each panel takes the best value over the scan's other axes.", axes),
  );
}

function profilePage({ name, axes, points, profile }) {
  const objective = profile.objective === "ML" ? "no priors" : "the other priors as constraints";
  title("Profile", name, `${plural(points, "point")} · with ${objective}`);
  addVerdict(profile, "The profile");
  add(intervalTable(axes), fixedNote(profile.fixed));
  addChecks(profile);
  add(gridFigure("profile", "At each point the other parameters take their best values.", axes));
}
