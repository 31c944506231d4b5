// The report of a fit.

const FIRST_SHOWN = 8;
const MOST_SHOWN = 12;

function fitVerdict({ summary, state, options }) {
  if (!summary?.parameters?.length) {
    return verdict(false, "This run has no result.", `Its state is ${state.toLowerCase()}.`, []);
  }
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
  const headline = summary.ok
    ? "The fit passed its checks."
    : "The fit failed its checks: do not trust it as it stands.";
  return verdict(
    summary.ok,
    headline,
    `${facts.join(", ")}.`.replace(/−?∞/g, "undefined"),
    summary.problems,
  );
}

const bankError = (parameter) => Math.hypot(parameter.bank_noise ?? 0, parameter.bank_drift ?? 0);

function summaryTable(parameters) {
  const any = (key) => parameters.some((each) => each[key] !== undefined && each[key] !== "");
  const value = (name, key) => ({
    name,
    shown: any(key),
    cell: (each) => toError(each[key], each.sd),
  });
  const check = (name, key, decimals, flagged) => ({
    name,
    shown: any(key),
    cell: (each) => fixed(decimals > 0 ? each[key] : Math.floor(each[key]), decimals),
    flagged,
  });
  const nameOf = (each) => each.name + (each.label ? ` (${labelOf(each)})` : "");
  return table(parameters, [
    { name: "Parameter", text: true, cell: nameOf },
    {
      name: "Prior",
      text: true,
      shown: any("prior"),
      cell: (each) => (each.derived ? "derived" : each.prior),
    },
    value("Mean", "mean"),
    value("sd", "sd"),
    value("5%", "q05"),
    value("Median", "median"),
    value("95%", "q95"),
    value("Truth", "truth"),
    check("Bulk ESS", "ess_bulk", 0, (each) => each.ess_bulk < 400),
    check("Tail ESS", "ess_tail", 0, (each) => each.ess_tail < 400),
    check("R\u2011hat", "r_hat", 3, (each) => each.r_hat > 1.01),
    check("Bank noise", "bank_noise", 2, (each) => bankError(each) > 0.5),
    check("Bank drift", "bank_drift", 2, (each) => bankError(each) > 0.5),
  ]);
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
      table(model.tables, [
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
      table(model.terms, [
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
  title("Fit report", facts.filter(Boolean).join(" · "));
  add(fitVerdict(run));
  if (!summary?.parameters?.length) return;
  add(summaryTable(summary.parameters));
  if (content.parameter_count > summary.parameters.length) {
    add(
      note(
        `Of ${count(content.parameter_count)} parameters, these are the first and those that ` +
          "mixed worst. summary.json has them all.",
      ),
    );
  }
  addPosterior(content);
  addTerms(content);
  addInputs(content);
}
