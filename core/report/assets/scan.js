// The contour map of a scan.

// Twice the fall in log-likelihood that bounds 68.3% and 95.4%, for one and for two parameters.
const FALLS_1D = [1, 4];
const FALLS_2D = [2.296, 6.18];

const cellCentres = (axis) => range(axis.cells).map((i) => axis.first + i * axis.step);

function profilePanel(axis, best) {
  const falls = axis.profiles.at(-1).map((value) => Math.min(2 * (best - value), 1e4));
  const columns = { x: cellCentres(axis), y: falls };
  return {
    title: `best ${labelOf(axis)} = ${toError(axis.best, Math.abs(axis.step) * 10)}`,
    y: { domain: [-0.4, 12], title: "−2 Δ log L", spec: { orient: "right" } },
    layers: [
      ...FALLS_1D.map((fall) => across(fall, GREY)),
      line(columns, BLUE),
      dots(columns, BLUE),
      upright(axis.truth, ORANGE),
    ],
  };
}

// Contours are interpolated in the root of the fall, which is linear near a peak. So a coarse
// grid places them better than it would in the log-likelihood itself.
function mapPanel(x, y, profile, best) {
  const height = (value) => -Math.min(Math.sqrt(Math.max(2 * (best - value), 0)), 1e3);
  const grid = { width: x.cells, height: y.cells, values: profile.map(height) };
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

function scanPage({ axes, points, best }) {
  title("Scan", `${plural(points, "point")} · best log-likelihood ${fixed(best ?? -Infinity, 3)}`);
  if (best === null)
    return add(verdict(false, "The likelihood vanishes at every point.", "Move the grid.", []));
  if (axes.length === 0) return;
  const atEdge = axes.filter((axis) => axis.best_at_edge).map((axis) => axis.name);
  if (atEdge.length > 0) {
    add(
      verdict(
        false,
        "The best point lies on the edge of the grid.",
        `Widen the range of ${atEdge.join(", ")}.`,
        [],
      ),
    );
  }
  const resolved = (axis) =>
    axis.profiles.at(-1).filter((value) => 2 * (best - value) < 9).length >= 3;
  const coarse = axes
    .filter((axis) => !axis.best_at_edge && !resolved(axis))
    .map((axis) => axis.name);
  if (coarse.length > 0) {
    add(
      verdict(
        false,
        "The grid is too coarse to measure the peak's width.",
        `Narrow the range of ${coarse.join(", ")}.`,
        [],
      ),
    );
  }
  const caption =
    "Each panel takes the best value over the scan's other axes. " +
    (axes.length > 1
      ? "Blue regions are 68% and 95% (−2 Δ log L of 2.30 and 6.18), faint ones 25, 100, 900 and 10,000, and the cross is the best point. "
      : "") +
    "Grey dashes mark 1 and 2 sd.";
  const domain = (axis) => [
    axis.first - axis.step / 2,
    axis.first + (axis.cells - 0.5) * axis.step,
  ];
  add(
    figure("scan", caption, () =>
      triangle(
        axes.map((axis) => ({ title: labelOf(axis), domain: domain(axis) })),
        (column, row) =>
          column === row
            ? profilePanel(axes[row], best)
            : mapPanel(axes[column], axes[row], axes[row].profiles[column], best),
      ),
    ),
  );
}
