// Each parameter against the number of the draw.

const MOST_TRACE_POINTS = 2400;

// `parameter.draws` holds the chains one after another.
function traceLayers(parameter, chains, asDots) {
  const stride = Math.ceil(parameter.draws.length / MOST_TRACE_POINTS);
  let start = 0;
  return chains.map((chain, index) => {
    const first = (start += chain.draw.length) - chain.draw.length;
    // An ensemble's walkers take turns, so its stride must not be even.
    const kept = range(Math.floor(chain.draw.length / stride)).map(
      (i) => i * stride + (asDots ? Math.floor(((i * 0.618034) % 1) * stride) : 0),
    );
    const columns = {
      x: kept.map((i) => chain.draw[i]),
      y: kept.map((i) => parameter.draws[first + i]),
    };
    const colour = CHAIN_COLOURS[index % CHAIN_COLOURS.length];
    return asDots
      ? dots(columns, colour, { size: 4, opacity: 0.6 })
      : line(columns, colour, { strokeWidth: 0.6, opacity: 0.7 });
  });
}

function traceFigure(parameters, chains, isEnsemble) {
  const divergent = chains.flatMap((chain) => chain.divergent);
  const caption =
    `After warm-up, with a colour for each ${isEnsemble ? "ensemble" : "chain"}; long chains are thinned.` +
    (divergent.length > 0 ? " Red ticks mark divergences." : "");
  const draws = [0, extent(chains.map((chain) => chain.draw.at(-1)).concat(0), 0)[1]];
  return figure("traces", caption, () =>
    inRows(parameters, 2, 100, (parameter, place) => {
      const [low, high] = extent(parameter.draws);
      return {
        ...place,
        x: { domain: draws, title: "draw" },
        title: labelOf(parameter),
        y: { domain: [low, high] },
        layers: [
          ...traceLayers(parameter, chains, isEnsemble),
          across(parameter.truth, INK),
          rules({ x: divergent, y: low, y2: low + 0.08 * (high - low) }, RED),
        ],
      };
    }),
  );
}
