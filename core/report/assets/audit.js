// The audit of a bank.

// In posterior sd: the limit of the verdict.
const LARGEST_BANK_ERROR = 0.5;

const bankError = (parameter) => Math.hypot(parameter.bank_noise ?? 0, parameter.bank_drift ?? 0);

function auditPanel(parameters) {
  const at = (shift) => range(parameters.length).map((i) => i + shift);
  const sizes = (key) => parameters.map((each) => Math.abs(each[key]));
  const total = parameters.map(bankError);
  return {
    width: Math.min(pageWidth(), 300 + 60 * parameters.length),
    height: 170,
    x: {
      domain: [-0.6, parameters.length - 0.4],
      names: parameters.map(labelOf),
      spec: sum(parameters.map((each) => textWidth(labelOf(each), 16))) > 300 ? SLANTED : {},
    },
    y: { domain: [0, extent([0, 0.6, ...total], 0.08)[1]], title: "posterior sd" },
    legend: [
      ["noise", MID_BLUE],
      ["size of drift", ORANGE],
      ["both", INK, "circle"],
      ["limit", RED, DASHES],
    ],
    layers: [
      bars({ x: at(-0.25), x2: at(0), y: sizes("bank_noise"), y2: 0 }, MID_BLUE),
      bars({ x: at(0), x2: at(0.25), y: sizes("bank_drift"), y2: 0 }, ORANGE),
      dots({ x: at(0), y: total }, INK, { size: 36 }),
      across(LARGEST_BANK_ERROR, RED),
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
    table("banks", audit.health, [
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
