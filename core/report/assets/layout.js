// Where a figure's panels go, on a page of any width.

const WIDEST_FIGURE = 940;
// Beside the panels, for the ticks and title of an axis.
const AXIS_ROOM = 90;
const NARROWEST_PANEL = 230;
// A corner plot's panels share their ticks, so they can be smaller.
const NARROWEST_CORNER_PANEL = 68;

// The room for panels.
const pageWidth = () =>
  Math.max(180, Math.min(WIDEST_FIGURE, document.querySelector("main").clientWidth - AXIS_ROOM));
const isNarrow = () => pageWidth() < 2 * NARROWEST_PANEL;

// Places cells in rows that fill the page. `draw(cell, place, index)` gives one cell's panels.
function inRows(cells, columns, height, draw) {
  const [gapX, gapY] = [84, 84];
  const fitting = Math.max(Math.floor((pageWidth() + gapX) / (NARROWEST_PANEL + gapX)), 1);
  const perRow = Math.min(columns, Math.max(cells.length, 2), fitting);
  const width = Math.floor((pageWidth() + gapX) / perRow) - gapX;
  const place = (i) => ({
    left: (i % perRow) * (width + gapX),
    top: Math.floor(i / perRow) * (height + gapY),
    width,
    height,
  });
  return cells.flatMap((cell, i) => draw(cell, place(i), i));
}

// A panel with a low one beneath it, which has the x axis of both.
function withLowerPanel(place, x, upper, lower) {
  const [height, gap] = [Math.round(place.height / 4), 6];
  const aligned = (panel) => ({ ...panel, y: { ...panel.y, spec: { minExtent: 36 } } });
  return [
    {
      ...place,
      height: place.height - height - gap,
      x: { domain: x.domain, labels: false, ticks: 0 },
      ...aligned(upper),
    },
    { ...place, top: place.top + place.height - height, height, x, ...aligned(lower) },
  ];
}

// The lower triangle of a matrix of panels. `draw(column, row)` gives one panel's content, and for
// those on the diagonal its y axis too. On a narrow page they stack, with the diagonal first.
function triangle(axes, draw) {
  const gap = 8;
  const cells = axes.flatMap((_, row) => range(row + 1).map((column) => [column, row]));
  const side = Math.min(
    axes.length > 1 ? 300 : 440,
    Math.floor((pageWidth() + gap) / axes.length) - gap,
  );
  if (isNarrow() || side < NARROWEST_CORNER_PANEL) {
    cells.sort(([a, b], [c, d]) => (a !== b) - (c !== d));
    return inRows(cells, 3, 200, ([column, row], place) => ({
      ...place,
      x: axes[column],
      y: axes[row],
      ...draw(column, row),
    }));
  }
  const ticks = side < 130 ? 3.5 : side < 250 ? 4.5 : 6;
  const shown = (axis, labels, spec) => ({
    domain: axis.domain,
    title: labels ? axis.title : undefined,
    labels,
    ticks,
    spec,
    inset: 0.05,
  });
  const hasLongTicks = (axis) => ticksOf(axis, ticks).texts.some((text) => text.length > 8);
  const slanted = side < 250 || axes.some(hasLongTicks) ? { ...SLANTED, minExtent: 40 } : {};
  const last = axes.length - 1;
  return cells.map(([column, row]) => ({
    left: column * (side + gap),
    top: row * (side + gap),
    width: side,
    height: Math.min(side, 300),
    // Nothing lies to the right of the diagonal.
    titleRoom: Math.max(pageWidth() - column * (side + gap), 1.6 * side),
    x: shown(axes[column], row === last, row === last ? slanted : {}),
    y: shown(axes[row], column === 0, { minExtent: column === 0 ? 46 : 0 }),
    ...draw(column, row),
  }));
}
