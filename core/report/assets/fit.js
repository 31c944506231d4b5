// The report of a fit.

const FIRST_SHOWN = 8;
const MOST_SHOWN = 12;

function addFitVerdict({ summary, options }) {
  const worst = (pick, ...keys) =>
    pick(
      ...summary.parameters
        .flatMap((each) => keys.map((key) => Number(each[key])))
        .filter(Number.isFinite),
    );
  const facts = [
    `Largest R-hat ${fixed(worst(Math.max, "r_hat"), 3)}`,
    `least effective sample size ${fixed(Math.floor(worst(Math.min, "ess_bulk", "ess_tail")), 0)}`,
  ];
  if (options?.sampler !== "ENSEMBLE") facts.push(plural(summary.divergences, "divergence"));
  if (summary.audit) {
    facts.push(
      `bank noise ${fixed(summary.audit.noise, 2)} sd and drift ${fixed(summary.audit.drift, 2)} sd`,
    );
  }
  addVerdict(summary, "The fit", `${facts.join(", ")}.`.replace(/−?∞/g, "unknown"));
}

// The limits of the verdict.
const LEAST_ESS = 400;
const LARGEST_R_HAT = 1.01;

function summaryTable(parameters) {
  const value = (name, key) => numberColumn(parameters, name, key, (_, row) => statistic(row, key));
  // A check that is undefined has failed, unless a derived value is constant.
  const check = (name, key, format, passes) =>
    numberColumn(
      parameters,
      name,
      key,
      format,
      (row) => !passes(Number(row[key]), row) && !(row.derived && row.sd === 0),
    );
  const ess = (name, key) =>
    check(
      name,
      key,
      (size) => fixed(Math.floor(size), 0),
      (size) => size >= LEAST_ESS,
    );
  const bank = (name, key) =>
    check(
      name,
      key,
      (error) => fixed(error, 2),
      (_, row) => bankError(row) <= LARGEST_BANK_ERROR,
    );
  return table("parameters", parameters, [
    PARAMETER_COLUMN,
    {
      name: "Prior",
      text: true,
      shown: parameters.some((each) => each.prior),
      cell: (each) => (each.derived ? "derived" : each.prior),
    },
    value("Mean", "mean"),
    value("sd", "sd"),
    value("5%", "q05"),
    value("Median", "median"),
    value("95%", "q95"),
    value("Truth", "truth"),
    ess("Bulk ESS", "ess_bulk"),
    ess("Tail ESS", "ess_tail"),
    check(
      "R\u2011hat",
      "r_hat",
      (rHat) => fixed(rHat, 3),
      (rHat) => rHat <= LARGEST_R_HAT,
    ),
    bank("Bank noise", "bank_noise"),
    bank("Bank drift", "bank_drift"),
  ]);
}

function evidenceNote({ log_evidence, log_evidence_error, no_evidence_reason }) {
  if (log_evidence !== undefined)
    return note(`Log-evidence: ${withError(log_evidence, log_evidence_error)}.`);
  return no_evidence_reason && note(`No log-evidence: ${no_evidence_reason}`);
}

function addModes({ modes = [], parameters }) {
  if (modes.length < 2) return;
  const place = (parameter) => ({
    name: parameter.name,
    shown: parameter.name in modes[0].place,
    cell: (mode) => toError(mode.place[parameter.name], parameter.sd / 100),
    value: (mode) => mode.place[parameter.name],
  });
  add(
    heading("Modes"),
    table("modes", modes, [
      numberColumn(modes, "Share", "share", (share) => digits(share)),
      numberColumn(modes, "Its error", "share_error", (error) => digits(error, 2)),
      numberColumn(modes, "Log-likelihood", "log_likelihood", (value) => fixed(value, 2)),
      ...parameters.slice(0, MOST_SHOWN).map(place),
    ]),
  );
}

function addChecks({ checks = [] }) {
  if (checks.length === 0) return;
  const finding = ({ detail, accepted }) => detail + (accepted ? " (accepted)" : "");
  add(
    heading("Checks of the model against the data"),
    table("checks", checks, [
      textColumn("Term", "term"),
      textColumn("Check", "name"),
      numberColumn(checks, "Statistic", "statistic", (value) => digits(value, 5)),
      numberColumn(checks, "p-value", "p_value", (value) => digits(value, 2)),
      { name: "Finding", text: true, cell: finding, flagged: (check) => check.failed },
    ]),
  );
}

function addTerms({ terms = [], notes = [] }) {
  for (const { name, histograms = [], series = [], residuals = [] } of terms) {
    add(heading(`Data and model: ${name}`));
    addHistograms(name, histograms);
    for (const plot of series) addSeries(name, plot);
    for (const each of residuals) {
      // Normal scores and blinded data come as residuals already.
      const withData = series.length === 0 && each.expected.some((value) => value !== 0);
      addResiduals(name, each, withData);
    }
  }
  add(...notes.map(note));
}

// The corner plot and the traces, of whichever parameters the reader ticks.
function addPosterior({ run, chains, log_posterior }) {
  const parameters = run.summary.parameters.filter((each) => each.draws?.some(Number.isFinite));
  if (parameters.length === 0) return;
  const figures = element("div");
  const boxes = parameters.map((_, i) =>
    element("input", { type: "checkbox", checked: i < FIRST_SHOWN, onchange: () => draw() }),
  );
  const draw = () => {
    const shown = parameters.filter((_, i) => boxes[i].checked);
    for (const box of boxes) box.disabled = shown.length === (box.checked ? 1 : MOST_SHOWN);
    const traced = log_posterior ? [...shown, { name: "lp__", draws: log_posterior }] : shown;
    figures.replaceChildren(
      cornerFigure(shown),
      heading("Traces"),
      traceFigure(traced, chains, run.options?.sampler === "ENSEMBLE"),
    );
  };
  const which =
    parameters.length > FIRST_SHOWN ? ` (${FIRST_SHOWN} of ${parameters.length} at first)` : "";
  add(heading("Posterior"));
  if (parameters.length > 2) {
    add(
      element(
        "details",
        {},
        element("summary", {}, `Choose the parameters to plot${which}`),
        parameters.map((each, i) => element("label", {}, boxes[i], ` ${each.name}`)),
      ),
    );
  }
  add(figures);
  draw();
}

function sourceOf(use) {
  if (use.simulated) return "simulated";
  if (!use.files) return "sent as columns";
  const more = use.file_count - use.files.length;
  return use.files.join(", ") + (more > 0 ? ` and ${more} more` : "");
}

function addInputs({ model, run }) {
  add(heading("Inputs"));
  if (model?.tables.length > 0) {
    add(
      table("tables", model.tables, [
        { name: "Table", text: true, cell: (use) => use.name },
        { name: "From", text: true, cell: sourceOf },
        { name: "Where", text: true, cell: (use) => use.where },
        { name: "Rows kept", cell: (use) => count(use.rows_kept) },
        { name: "Rows cut", cell: (use) => count(use.rows_cut) },
      ]),
    );
  }
  if (model) {
    const rows = (name, key) => ({
      name,
      shown: model.terms.some((term) => term[key] > 0),
      cell: (term) => count(term[key]),
    });
    add(
      table("terms", model.terms, [
        { name: "Term", text: true, cell: (term) => term.name },
        {
          name: "Kind",
          text: true,
          cell: (term) => term.kind + (term.solver ? ` (${term.solver})` : ""),
        },
        rows("Data rows", "data_rows"),
        rows("Data outside the bins", "data_outside"),
        rows("Data in bins with no bank", "data_without_bank"),
        rows("Bank rows", "bank_rows"),
        rows("Bins", "bins"),
      ]),
    );
  }
  add(note(`Run ${run.id}, of model ${run.model_id}. Steelyard ${run.server_version}.`));
}

function fitPage(content) {
  const { run } = content;
  const { options = {}, summary } = run;
  const sampling =
    options.sampler === "ENSEMBLE"
      ? `${plural(options.chains, "ensemble")} of ${plural(options.walkers, "walker")}`
      : `NUTS, ${plural(content.chains.length, "chain")}`;
  const facts = [
    sampling,
    summary && `${plural(summary.draws, "draw")} each`,
    `seed ${options.seed}`,
    run.created.replace(/T(\d\d:\d\d).*/, " $1 UTC"),
  ];
  title("Fit report", content.name, facts.filter(Boolean).join(" · "));
  if (!summary?.parameters?.length)
    return add(
      verdict(false, "This run has no result.", `Its state is ${run.state.toLowerCase()}.`),
    );
  addFitVerdict(run);
  add(
    ...summary.checks
      .filter((check) => check.name === "left_out")
      .map(({ detail }) => note(detail)),
  );
  add(summaryTable(summary.parameters), fixedNote(summary.fixed), evidenceNote(summary));
  if (content.parameter_count > summary.parameters.length) {
    add(
      note(
        `Of ${count(content.parameter_count)} parameters, these are the first and those that ` +
          "mixed worst. summary.json has them all.",
      ),
    );
  }
  for (const line of summary.unsaved ?? []) {
    add(
      note(
        `${line.name} is not saved. At worst over its ${count(Number(line.members))} members, ` +
          `the ESS is ${count(Math.round(line.ess))} and R-hat ${Number(line.r_hat).toFixed(3)}.`,
      ),
    );
  }
  addModes(summary);
  addChecks(summary);
  addPosterior(content);
  addTerms(content);
  if (summary.audit) addAudit(summary);
  addInputs(content);
}
