// The data against the model, term by term.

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

function projectionPanels(projection, place, index) {
  const { observed, expected, variance, components = [] } = projection;
  const colourOf = (i) => [ORANGE, RED, GREY, MID_BLUE][i % 4];
  const { edges, axis } = binAxis(projection);
  const x = binCentres(edges);
  const model = (sign) =>
    steps(
      edges,
      expected.map((mu, i) => mu + sign * Math.sqrt(variance[i])),
    );
  const bar = (sign) => observed.map((k) => k + sign * Math.sqrt(k));
  const pulls = observed.map((k, i) => (k - expected[i]) / Math.sqrt(expected[i] + variance[i]));
  const reach = Math.max(3.5, 1.15 * extent(pulls.map(Math.abs).concat(0), 0)[1]);
  const [lower, spec] = [64, { minExtent: 32 }];
  const counts = {
    ...place,
    height: place.height - lower - 6,
    x: { domain: axis.domain, labels: false, ticks: 0 },
    y: { domain: [0, extent([0, ...bar(1), ...model(1).y], 0.06)[1]], title: "count", spec },
    title: projection.matched && index > 0 ? "a stratum: these match by design" : undefined,
    legend:
      index === 0
        ? [
            ["data", INK, "circle"],
            ["reweighted bank", BLUE, "stroke"],
            ...components.map(({ name }, i) => [name, colourOf(i), "stroke"]),
          ]
        : undefined,
    layers: [
      band({ ...model(-1), y2: model(1).y }, PALE_BLUE),
      ...components.map((each, i) => line(steps(edges, each.expected), colourOf(i))),
      line(model(0), BLUE, { strokeWidth: 1.3 }),
      rules({ x, y: bar(-1), y2: bar(1) }, INK),
      dots({ x, y: observed.map((k, i) => (k > 0 || expected[i] > 0.5 ? k : NaN)) }, INK),
    ],
  };
  const residuals = {
    ...place,
    top: place.top + place.height - lower,
    height: lower,
    x: axis,
    y: { domain: [-reach, reach], title: "pull", ticks: 3, spec },
    layers: [
      bars({ x: edges[0], x2: edges.at(-1), y: -2, y2: 2 }, "#eef1f5"),
      across(0, GREY),
      dots({ x, y: pulls }, INK, { size: 12 }),
    ],
  };
  return [counts, residuals];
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
  const projections = all.slice().sort((a, b) => a.matched - b.matched);
  if (projections.length === 0) return;
  const columns = projections.length === 4 ? 2 : 3;
  const continuous = projections.filter((each) => !each.names && each.data);
  const pairs = continuous.flatMap((y, i) => continuous.slice(0, i).map((x) => [x, y])).slice(0, 6);
  add(
    figure(
      `${name}-projections`,
      "The data, with Poisson error bars, and the bank reweighted to the best draw, with its own noise " +
        "as a band. A pull is their difference over the sd that both sources of noise give it.",
      () => inRows(projections, columns, 270, projectionPanels),
    ),
  );
  if (pairs.length > 0) {
    add(
      figure(`${name}-scatter`, "The data over the bank, each thinned evenly.", () =>
        inRows(pairs, 3, 240, scatterPanel),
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

function addSeries(name, { x_label, y_label, data, bands: all }) {
  const bar = (sign) => data.y.map((y, i) => y + sign * (data.sd?.[i] || 0));
  const curves = all.map((curve, i) => [curve, [ORANGE, BLUE][i % 2], curve.name]);
  const crowded = data.x.length > 300;
  const points = [
    rules({ x: data.x, y: bar(-1), y2: bar(1) }, crowded ? GREY : INK, {
      strokeWidth: crowded ? 0.4 : 0.9,
    }),
    dots({ x: data.x, y: data.y }, INK, { size: crowded ? 3 : 18 }),
  ];
  const bands = curves.flatMap(([{ x, q05, median, q95 }, colour]) => [
    band({ x, y: q05, y2: q95 }, colour, { fillOpacity: 0.22 }),
    line({ x, y: median }, colour, { strokeWidth: crowded ? 1 : 1.6 }),
  ]);
  add(
    figure(
      `${name}-bands`,
      "Lines are medians over the posterior, and bands hold 90%. Long series are thinned evenly.",
      () => [
        {
          width: PAGE_WIDTH,
          height: 380,
          x: { title: x_label, domain: extent(data.x, 0.02) },
          y: {
            title: y_label,
            domain: extent(
              [bar(-1), bar(1), ...curves.flatMap(([each]) => [each.q05, each.q95])].flat(),
            ),
          },
          legend: [["data", INK, "circle"], ...curves.map(([, colour, text]) => [text, colour])],
          layers: crowded ? [...points, ...bands] : [...bands, ...points],
        },
      ],
    ),
  );
}

function auditPanel(parameters) {
  const at = (shift) => range(parameters.length).map((i) => i + shift);
  const sizes = (key) => parameters.map((each) => Math.abs(each[key]));
  const total = parameters.map(bankError);
  return {
    width: Math.min(PAGE_WIDTH, 300 + 60 * parameters.length),
    height: 170,
    x: {
      domain: [-0.6, parameters.length - 0.4],
      names: parameters.map(labelOf),
      spec: parameters.length > 8 ? SLANTED : {},
    },
    y: { domain: [0, extent([0, 0.6, ...total], 0.08)[1]], title: "posterior sd" },
    legend: [
      ["noise", MID_BLUE],
      ["size of drift", ORANGE],
      ["both", INK, "circle"],
      ["limit", RED, "stroke"],
    ],
    layers: [
      bars({ x: at(-0.25), x2: at(0), y: sizes("bank_noise"), y2: 0 }, MID_BLUE),
      bars({ x: at(0), x2: at(0.25), y: sizes("bank_drift"), y2: 0 }, ORANGE),
      dots({ x: at(0), y: total }, INK, { size: 36 }),
      across(0.5, RED),
    ],
  };
}

function addAudit({ audit, parameters }) {
  const MOST_BARS = 24;
  const audited = parameters.filter((each) => each.bank_noise !== undefined);
  const worst = new Set(
    audited
      .slice()
      .sort((a, b) => bankError(b) - bankError(a))
      .slice(0, MOST_BARS),
  );
  const advice =
    audit.growth_needed > 0
      ? ` The bank needs about ${count(Math.ceil(audit.growth_needed))} times as many rows.`
      : "";
  add(
    heading("Bank audit"),
    note(
      `The audit ${audit.ok ? "passed" : "failed"}. It reweighted ${plural(audit.draws, "draw")} to random halves of ` +
        `the bank, which left at least ${fixed(audit.fewest_effective_draws, 0)} effective.${advice}`,
    ),
  );
  if (worst.size > 0) {
    add(
      figure(
        "audit",
        "How far the bank's finite size scatters (noise) and shifts (drift) each posterior mean.",
        () => [auditPanel(audited.filter((each) => worst.has(each)))],
      ),
    );
  }
  add(
    table(audit.health, [
      { name: "Term", text: true, cell: (each) => each.term },
      { name: "Effective rows", cell: (each) => count(each.effective_rows) },
      { name: "Heaviest row", cell: (each) => each.heaviest_row },
      {
        name: "Its share of the weight",
        cell: (each) => `${toError(100 * each.heaviest_share, 100 * each.heaviest_share)}%`,
      },
    ]),
  );
}

function addTerms({ terms = [], notes = [], run }) {
  for (const { name, histograms = [], series = [] } of terms) {
    add(heading(`Data and model: ${name}`));
    addHistograms(name, histograms);
    for (const plot of series) addSeries(name, plot);
  }
  add(...notes.map(note));
  if (run.summary.audit) addAudit(run.summary);
}
