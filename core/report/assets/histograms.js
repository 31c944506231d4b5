// The counts of the data against those of a reweighted bank.

// Where a projection's bins are drawn. An open-ended bin is as wide as its neighbour.
function binAxis({ label, edges, names, observed }) {
  if (names) {
    const spec = sum(names.map((name) => name.length)) > 30 ? SLANTED : {};
    const axis = { title: label, domain: [-0.5, names.length - 0.5], names, spec };
    return { edges: range(names.length + 1).map((i) => i - 0.5), axis };
  }
  const closed = edges.map((edge, i) => {
    if (Number.isFinite(edge)) return edge;
    const inward = i === 0 ? 1 : -1;
    const [next, after] = [edges[i + inward], edges[i + 2 * inward]];
    if (!Number.isFinite(next)) return -inward;
    return Number.isFinite(after) ? 2 * next - after : next - inward;
  });
  const open = observed.length > 0 && !edges.every(Number.isFinite);
  return {
    edges: closed,
    axis: { title: label + (open ? " (open-ended)" : ""), domain: extent(closed, 0) },
  };
}

const binCentres = (edges) => edges.slice(1).map((edge, i) => (edges[i] + edge) / 2);

const BIN_COLUMNS = [
  "axis",
  "within",
  "low",
  "high",
  "observed",
  "expected",
  "expected_sd",
  "pull",
];

// A record of BIN_COLUMNS for each bin. A level is its own two edges.
function binsOf({ label, within, edges, names, observed, expected, variance }) {
  return observed.map((k, i) => ({
    axis: label,
    within,
    low: names?.[i] ?? edges[i] ?? -Infinity,
    high: names?.[i] ?? edges[i + 1] ?? Infinity,
    observed: Math.round(k),
    expected: Number(expected[i].toPrecision(7)),
    expected_sd: Number(Math.sqrt(variance[i]).toPrecision(7)),
    pull: Number(((k - expected[i]) / Math.sqrt(expected[i] + variance[i])).toPrecision(5)),
  }));
}

function describeBin({ axis, low, high, observed, expected, expected_sd, pull }) {
  const place = low === high ? `= ${low}` : `from ${digits(low, 10)} to ${digits(high, 10)}`;
  return [
    `${axis} ${place}`,
    `observed ${count(observed)}`,
    `expected ${withError(expected, expected_sd)}`,
    `pull ${fixed(pull, 2)}`,
  ].join("\n");
}

function projectionPanels(projection, place, index) {
  const { observed, expected, variance, components = [] } = projection;
  const { edges, axis } = binAxis(projection);
  const x = binCentres(edges);
  const bins = binsOf(projection);
  const model = (sign) =>
    steps(
      edges,
      expected.map((mu, i) => mu + sign * Math.sqrt(variance[i])),
    );
  const bar = (sign) => observed.map((k) => k + sign * Math.sqrt(k));
  const pulls = bins.map((bin) => bin.pull);
  const reach = Math.max(3.5, 1.15 * extent(pulls.map(Math.abs).concat(0), 0)[1]);
  const hover = () =>
    hints(
      x.map((_, i) => edges.slice(i, i + 2)),
      bins.map(describeBin),
    );
  const colour = (i) => CHAIN_COLOURS[1 + (i % (CHAIN_COLOURS.length - 1))];
  const legend = [
    ["data", INK, "circle"],
    ["reweighted bank", BLUE, "stroke"],
    ...components.map(({ name }, i) => [name, colour(i), "stroke"]),
  ];
  const counts = {
    y: { domain: [0, extent([0, ...bar(1), ...model(1).y], 0.06)[1]], title: "count" },
    title: projection.matched ? "a stratum: these match by design" : projection.within || undefined,
    legend: index === 0 ? legend : undefined,
    layers: [
      band({ ...model(-1), y2: model(1).y }, PALE_BLUE),
      ...components.map((part, i) => line(steps(edges, part.expected), colour(i), DASHED)),
      line(model(0), BLUE, { strokeWidth: 1.3 }),
      rules({ x, y: bar(-1), y2: bar(1) }, INK),
      dots({ x, y: observed.map((k, i) => (k > 0 || expected[i] > 0.5 ? k : NaN)) }, INK),
      hover(),
    ],
  };
  return withLowerPanel(place, axis, counts, {
    y: { domain: [-reach, reach], title: "pull", ticks: 3 },
    layers: [
      bars({ x: edges[0], x2: edges.at(-1), y: -2, y2: 2 }, "#eef1f5"),
      across(0, GREY),
      dots({ x, y: pulls }, INK, { size: 12 }),
      hover(),
    ],
  });
}

function projectionsFigure(name, caption, projections, columns) {
  return figure(
    name,
    caption,
    () => inRows(projections, columns, 270, projectionPanels),
    () => [
      BIN_COLUMNS,
      ...projections.flatMap(binsOf).map((bin) => BIN_COLUMNS.map((key) => bin[key])),
    ],
  );
}

function bankCoveragePanel(projection, place, index) {
  const { observed, expected, variance, bank_rows } = projection;
  const { edges, axis } = binAxis(projection);
  const effective = expected.map((mu, i) => (variance[i] > 0 ? (mu * mu) / variance[i] : 0));
  const floor = 0.5;
  const outline = (heights) =>
    steps(
      edges,
      heights.map((height) => Math.max(height, floor / 2)),
    );
  return {
    ...place,
    x: axis,
    y: {
      domain: [floor, 2.5 * extent([10, ...bank_rows, ...observed], 0)[1]],
      type: "log",
      title: "rows",
    },
    legend:
      index === 0
        ? [
            ["data", INK, "circle"],
            ["bank", GREY, "stroke"],
            ["effective bank", BLUE, "stroke"],
          ]
        : undefined,
    layers: [
      line(outline(bank_rows), GREY),
      line(outline(effective), BLUE),
      dots({ x: binCentres(edges), y: observed.map((k) => k || NaN) }, INK),
    ],
  };
}

function scatterPanel([x, y], place, index) {
  const axis = (each) => ({ title: each.label, domain: extent([...each.data, ...each.bank]) });
  return {
    ...place,
    x: axis(x),
    y: axis(y),
    legend:
      index === 0
        ? [
            ["data", INK, "circle"],
            ["bank, unweighted", PALE_BLUE, "circle"],
          ]
        : undefined,
    layers: [
      dots({ x: x.bank, y: y.bank }, PALE_BLUE, { size: 9 }),
      dots({ x: x.data, y: y.data }, INK, { size: 4, opacity: 0.7 }),
    ],
  };
}

function addHistograms(name, all) {
  const projections = all.filter((each) => !each.within).sort((a, b) => a.matched - b.matched);
  if (projections.length === 0) return;
  const columns = projections.length === 4 ? 2 : 3;
  const continuous = projections.filter((each) => !each.names && each.data);
  const crossed = continuous
    .flatMap((y, i) => continuous.slice(0, i).map((x) => [x, y]))
    .slice(0, 6);
  add(
    projectionsFigure(
      `${name}-projections`,
      "The data, with Poisson error bars, and the bank reweighted to the best draw, with its own noise " +
        "as a band. A pull is their difference over the sd that both sources of noise give it.",
      projections,
      columns,
    ),
  );
  const strata = all.filter((each) => each.within);
  if (strata.length > 0) {
    const caption = "The same within each stratum, where a misfit cannot cancel against another's.";
    add(projectionsFigure(`${name}-strata`, caption, strata, 3));
  }
  if (crossed.length > 0) {
    add(
      figure(`${name}-scatter`, "The data over the bank, each thinned evenly.", () =>
        inRows(crossed, 3, 240, scatterPanel),
      ),
    );
  }
  add(
    figure(
      `${name}-coverage`,
      "How the bank covers the data. Its effective rows, (Σ w)² / Σ w², should lie well above the data in every bin.",
      () => inRows(projections, columns, 170, bankCoveragePanel),
    ),
  );
}
