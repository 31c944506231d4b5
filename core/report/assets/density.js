// Smoothed densities of draws, on grids whose cells tile a given domain.

const DENSITY_CELLS = 72;

const sorted = (values) => Float64Array.from(values.filter(Number.isFinite)).sort();
const quantile = (ordered, p) =>
  ordered[Math.min(Math.floor(p * ordered.length), ordered.length - 1)];

// In cells, where the first cell's centre is 0.
const inCells = (values, [low, high]) =>
  values.map((x) => ((x - low) / (high - low)) * DENSITY_CELLS - 0.5);
const onGrid = (place) => place >= -0.5 && place < DENSITY_CELLS - 0.5;

function moments(xs, ys) {
  const [meanX, meanY] = [sum(xs) / xs.length, sum(ys) / ys.length];
  return sum(xs.map((x, i) => (x - meanX) * (ys[i] - meanY))) / xs.length;
}

// The kernel's sd in cells. Several modes make the draws' own sd too large, so it is capped.
const bandwidth = (places, factor) =>
  Math.max(0.7, factor * Math.min(Math.sqrt(moments(places, places)) || 0, DENSITY_CELLS / 7));

// Near an edge, the part of the kernel that lies on the grid is normalised again, so that a
// density does not sag at the bound of a prior.
function smoothed(counts, width, height, kernel) {
  return counts.map((_, cell) => {
    const [i, j] = [cell % width, Math.floor(cell / width)];
    let [total, weight] = [0, 0];
    for (const { di, dj, value } of kernel) {
      if (i + di < 0 || i + di >= width || j + dj < 0 || j + dj >= height) continue;
      total += value * counts[cell + di + dj * width];
      weight += value;
    }
    return total / weight;
  });
}

function gaussianKernel(sdX, sdY, correlation) {
  const kernel = [];
  const [reachX, reachY] = [Math.ceil(3 * sdX), Math.ceil(3 * sdY)];
  for (let dj = -reachY; dj <= reachY; dj++) {
    for (let di = -reachX; di <= reachX; di++) {
      const [u, v] = [di / sdX, sdY ? dj / sdY : 0];
      const squared = (u * u - 2 * correlation * u * v + v * v) / (1 - correlation ** 2);
      if (squared < 10) kernel.push({ di, dj, value: Math.exp(-squared / 2) });
    }
  }
  return kernel;
}

// A curve whose peak is 1.
function density1d(draws, domain) {
  const places = inCells(draws, domain).filter(onGrid);
  const counts = Array(DENSITY_CELLS).fill(0);
  for (const place of places) counts[Math.round(place)]++;
  const kernel = gaussianKernel(bandwidth(places, 1.1 * Math.max(places.length, 1) ** -0.2), 0, 0);
  const values = smoothed(counts, DENSITY_CELLS, 1, kernel);
  const peak = Math.max(...values) || 1;
  const centre = (i) => domain[0] + ((i + 0.5) / DENSITY_CELLS) * (domain[1] - domain[0]);
  return {
    x: [domain[0], ...range(DENSITY_CELLS).map(centre), domain[1]],
    y: [values[0], ...values, values.at(-1)].map((value) => value / peak),
  };
}

// `level(p)` is the density above which the part p of the draws lie. Counting draws, and not
// summing the grid, keeps the smoothing from widening the contours.
function density2d(drawsX, drawsY, domainX, domainY) {
  const [allX, allY] = [inCells(drawsX, domainX), inCells(drawsY, domainY)];
  const inside = (_, i) => onGrid(allX[i]) && onGrid(allY[i]);
  const [xs, ys] = [allX.filter(inside), allY.filter(inside)];
  const cells = xs.map((x, i) => Math.round(x) + Math.round(ys[i]) * DENSITY_CELLS);
  const counts = Array(DENSITY_CELLS ** 2).fill(0);
  for (const cell of cells) counts[cell]++;

  const factor = 1.2 * Math.max(xs.length, 1) ** (-1 / 6);
  const correlation = moments(xs, ys) / Math.sqrt(moments(xs, xs) * moments(ys, ys)) || 0;
  const kernel = gaussianKernel(
    bandwidth(xs, factor),
    bandwidth(ys, factor),
    Math.max(-0.97, Math.min(0.97, correlation)),
  );
  const values = smoothed(counts, DENSITY_CELLS, DENSITY_CELLS, kernel);
  const atDraws = sorted(cells.map((cell) => values[cell])).reverse();
  const level = (p) => quantile(atDraws, (p * drawsX.length) / Math.max(xs.length, 1)) ?? 1;
  return { width: DENSITY_CELLS, height: DENSITY_CELLS, values, domain: domainX, level };
}
