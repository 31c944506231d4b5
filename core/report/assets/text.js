// Numbers and labels as they are shown.

const GREEK = Object.fromEntries(
  (
    "alpha α beta β gamma γ delta δ epsilon ϵ varepsilon ε zeta ζ eta η theta θ iota ι kappa κ " +
    "lambda λ mu μ nu ν xi ξ pi π rho ρ sigma σ tau τ upsilon υ phi ϕ varphi φ chi χ psi ψ " +
    "omega ω Gamma Γ Delta Δ Theta Θ Lambda Λ Xi Ξ Pi Π Sigma Σ Phi Φ Psi Ψ Omega Ω ell ℓ " +
    "odot ⊙ oplus ⊕ star ⋆ times × pm ±"
  )
    .match(/\S+ \S+/g)
    .map((pair) => pair.split(" ")),
);
const SCRIPTS = {
  _: ["0123456789+-aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ"],
  "^": ["0123456789+-in", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁱⁿ"],
};

// Labels are often TeX. Unicode covers the usual Greek letters and scripts, and the rest stays.
function fromTex(label) {
  if (!/\$.*\$|\\[a-zA-Z]/.test(label)) return label;
  const script = (whole, mark, braced, single) => {
    const [plain, small] = SCRIPTS[mark];
    const letters = [...(braced ?? single)].map((letter) => small[plain.indexOf(letter)]);
    return letters.includes(undefined) ? mark + (braced ?? single) : letters.join("");
  };
  return label
    .replace(/\\(?:mathrm|text|textrm|mathit|mathbf|mathcal)\{([^{}]*)\}/g, "{$1}")
    .replace(/\\rm\s*|\$/g, "")
    .replace(/\\[,; ]/g, " ")
    .replace(/\\([a-zA-Z]+)/g, (whole, word) => (Object.hasOwn(GREEK, word) ? GREEK[word] : word))
    .replace(/([_^])(?:\{+([^{}]*)\}+|(.))/g, script)
    .replace(/[{}]/g, "");
}

const labelOf = (parameter) => (parameter.label ? fromTex(parameter.label) : parameter.name);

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
