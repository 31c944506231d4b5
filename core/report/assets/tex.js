// Labels in TeX, as text. Unicode serves where it can. Other scripts stand between invisible marks,
// which `typeset` turns into raised or lowered text.

const [SUBSCRIPT, SUPERSCRIPT, END_OF_SCRIPT] = ["\u2061", "\u2062", "\u2063"];

const pairs = (text) => new Map(text.match(/\S+ \S+/g).map((pair) => pair.split(" ")));
const TEX_SYMBOLS = pairs(
  "alpha α beta β gamma γ delta δ epsilon ϵ varepsilon ε zeta ζ eta η theta θ vartheta ϑ iota ι " +
    "kappa κ lambda λ mu μ nu ν xi ξ pi π varpi ϖ rho ρ varrho ϱ sigma σ tau τ upsilon υ phi ϕ " +
    "varphi φ chi χ psi ψ omega ω Gamma Γ Delta Δ Theta Θ Lambda Λ Xi Ξ Pi Π Sigma Σ Upsilon Υ " +
    "Phi Φ Psi Ψ Omega Ω ell ℓ hbar ℏ odot ⊙ sun ⊙ oplus ⊕ earth ⊕ star ⋆ ast ∗ bullet • " +
    "times × cdot · pm ± mp ∓ langle ⟨ rangle ⟩ infty ∞ partial ∂ nabla ∇ sum Σ prod Π int ∫ " +
    "prime ′ circ ° deg ° AA Å perp ⊥ parallel ∥ dagger † sim ∼ approx ≈ simeq ≃ propto ∝ " +
    "equiv ≡ le ≤ leq ≤ ge ≥ geq ≥ ne ≠ neq ≠ ll ≪ gg ≫ to → rightarrow → vert | mid | " +
    "lvert | rvert | | ‖ % % & & # # _ _ { { } } $ $",
);
const TEX_ACCENTS = pairs(
  "bar \u0304 overline \u0305 hat \u0302 widehat \u0302 tilde \u0303 widetilde \u0303 " +
    "dot \u0307 ddot \u0308 vec \u20d7",
);
const TEX_OPERATORS = /^(log|ln|lg|exp|(arc)?(sin|cos|tan)h?|min|max|det)$/;
const TEX_SPACES = /^([,;: ]|q?quad)$/;
const TEX_STYLES =
  /^(math(rm|it|bf|cal|sf|tt|bb|scr)|text(rm|it|bf|sc)?|operatorname|boldsymbol|rm|it|bf|cal|left|right|[bB]igg?[lr]?|!)$/;
const SMALL_LETTERS = {
  _: ["0123456789+-aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", SUBSCRIPT],
  "^": ["0123456789+-in′°", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁱⁿ′°", SUPERSCRIPT],
};

const isTex = (label) => /\$.*\$|\\[a-zA-Z]/.test(label);
const withoutMarks = (text) => text.replace(/[\u2061-\u2063]/g, "");

function script(mark, text) {
  const [plain, small, start] = SMALL_LETTERS[mark];
  const letters = [...text].map((letter) => small[plain.indexOf(letter)]);
  return letters.includes(undefined)
    ? start + withoutMarks(text) + END_OF_SCRIPT
    : letters.join("");
}

// {text, understood}. A command that is not understood stays as it was written.
function readTex(label) {
  const tokens = label.match(/\\[a-zA-Z]+\s*|\\.|./gsu) ?? [];
  let understood = true;
  let inMath = !label.includes("$");
  const operand = (text) => (/[-+ /·×]/.test(text) ? `(${text})` : text);

  const command = (name) => {
    if (TEX_SYMBOLS.has(name)) return TEX_SYMBOLS.get(name);
    if (TEX_ACCENTS.has(name)) return next().replace(/^./u, `$&${TEX_ACCENTS.get(name)}`);
    if (/^[dt]?frac$/.test(name)) return `${operand(next())}/${operand(next())}`;
    if (name === "sqrt") return `√${operand(next())}`;
    if (TEX_OPERATORS.test(name)) return /^[_^(]?$/.test(tokens[0] ?? "") ? name : `${name} `;
    if (TEX_SPACES.test(name)) return " ";
    if (TEX_STYLES.test(name)) return tokens[0] === "{" ? next() : "";
    understood = false;
    return `\\${name}${tokens[0] === "{" ? `{${next()}}` : ""}`;
  };
  const next = () => {
    const token = tokens.shift() ?? "";
    if (token === "{") {
      let text = "";
      while (tokens.length > 0 && tokens[0] !== "}") text += next();
      understood &&= tokens.length > 0;
      tokens.shift();
      return text;
    }
    if (token === "$") inMath = !inMath;
    if (/^[}%&#\\]$/.test(token)) understood = false;
    if (inMath && token in SMALL_LETTERS) return script(token, next());
    if (token.length > 1 && token[0] === "\\") return command(token.slice(1).trim() || " ");
    return { $: "", "~": " " }[token] ?? token;
  };

  let text = "";
  while (tokens.length > 0) text += next();
  return { text, understood };
}

const labelOf = ({ label, name }) => (!label ? name : isTex(label) ? readTex(label).text : label);

// The pieces of a text, each as a string or as what `raised(text, up)` makes of it.
function typeset(text, raised) {
  return text
    .split(/([\u2061\u2062][^\u2063]*)\u2063?/)
    .map((piece, i) => (i % 2 ? raised(piece.slice(1), piece[0] === SUPERSCRIPT) : piece));
}

const TEX_ESCAPES = pairs(
  "\\ \\textbackslash{} ~ \\textasciitilde{} ^ \\textasciicircum{} < \\textless{} " +
    "> \\textgreater{} | \\textbar{} [ {[} ] {]} − $-$ ± $\\pm$ ∞ $\\infty$ – -- \u2011 - " +
    "Δ $\\Delta$ χ $\\chi$ ² $^2$",
);
const escapeTex = (text) =>
  withoutMarks(text).replace(
    /./gu,
    (letter) => TEX_ESCAPES.get(letter) ?? ("#$%&_{}".includes(letter) ? `\\${letter}` : letter),
  );

// A label stays TeX only if it holds nothing but mathematics.
function texLabelOf({ label, name }) {
  const [, math, member = ""] = label?.match(/^\$?([^$]*?)\$?(\[[^\]]*\])?$/) ?? [];
  const safe = math && isTex(label) && !math.includes("^^") && readTex(math).understood;
  return safe ? `$${math}$${escapeTex(member)}` : escapeTex(label || name);
}
