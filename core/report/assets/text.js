// Numbers as they are shown.

const withMinus = (text) => text.replace(/-/g, "−");
const count = (value) => Math.round(Number(value)).toLocaleString("en-US");
const plural = (value, noun) => `${count(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;

// Protobuf's JSON spells NaN and the infinities as text, which Number() reads.
function fixed(value, decimals) {
  const number = Number(value ?? NaN);
  if (Number.isNaN(number)) return "–";
  return withMinus(
    number
      .toFixed(decimals)
      .replace(/^-(?=[0.]*$)/, "")
      .replace("Infinity", "∞"),
  );
}

// To the second significant digit of `sd`.
function toError(value, sd) {
  const number = Number(value ?? NaN);
  if (!Number.isFinite(number)) return fixed(number, 0);
  if (!(sd > 0 && sd < Infinity)) return withMinus(String(Number(number.toPrecision(6))));
  const place = Math.floor(Math.log10(sd)) - 1;
  const size = Math.floor(Math.log10(Math.max(Math.abs(number), 10 ** place)));
  if (number === 0 && (size < -5 || size > 7)) return "0";
  if (size >= -5 && size <= 7 && place >= -15) return fixed(number, Math.max(-place, 0));
  return withMinus(number.toExponential(Math.min(Math.max(size - place, 0), 16)));
}

const withError = (value, sd) => `${toError(value, sd)} ± ${toError(sd, sd)}`;

// A statistic of a parameter's draws. Where they are skewed, the sd says nothing of how closely
// they lie about a quantile, so the narrower side decides. If they keep off zero, so does the text.
function statistic(parameter, key) {
  const [low, median, high, sd] = ["q05", "median", "q95", "sd"].map((k) => Number(parameter[k]));
  if (key === "mean" || key === "sd") return toError(parameter[key], sd);
  const gaps = { q05: [median - low], q95: [high - median] }[key] ?? [median - low, high - median];
  const size = low > 0 || high < 0 ? Math.abs(parameter[key]) : Infinity;
  return toError(parameter[key], Math.min(...[sd, size, ...gaps].filter((scale) => scale > 0)));
}

const digits = (value, precision = 3) =>
  Number.isFinite(Number(value ?? NaN))
    ? withMinus(String(Number(Number(value).toPrecision(precision))))
    : fixed(value, 0);
