// Just enough of an AMD loader for Vega's modules, which follow in the order of their needs.
// Map projections are never used, so their module is left empty.
const vegaModules = { "d3-geo-projection": {} };

function define(needs, factory) {
  const exports = (vegaModules[define.next] = {});
  const find = (name) => vegaModules[name === "vega-selections" ? "vega-selection" : name];
  factory(...needs.map((name) => (name === "exports" ? exports : find(name))));
}
define.amd = true;
