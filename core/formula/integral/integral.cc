#include "core/formula/integral/integral.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <ranges>
#include <utility>

#include "core/base/numbers.h"
#include "core/formula/integral/quadrature.h"
#include "core/formula/runtime/columns.h"

namespace steelyard {
namespace {

constexpr std::string_view kFailure =
    "diverges, is too rough to converge, or has an undefined integrand";

// Set while FailedIntegral watches.
thread_local std::string* failure_note = nullptr;

class Integral final : public Routine {
 public:
  // If the integral is cumulative, the first argument moves only the limit `moving`.
  Integral(Integrand integrand, Shape shape, size_t moving, std::string place)
      : integrand_(std::move(integrand)),
        shape_(shape),
        moving_(moving),
        place_(std::move(place)) {}

  Shape shape() const override { return shape_; }

  void Run(std::span<const Argument> arguments, size_t count,
           const Outputs& outputs) const override {
    for (size_t row = 0; row < count; ++row) RunRows(arguments, row, row + 1, outputs);
  }

  void Sample(std::span<const Argument> arguments, size_t count,
              const Outputs& outputs) const override {
    shape_ == Shape::kCumulative ? RunRows(arguments, 0, count, outputs)
                                 : Run(arguments, count, outputs);
  }

 private:
  // The rows differ in the moving limit alone, so one pass outwards from the other serves them all.
  void RunRows(std::span<const Argument> arguments, size_t first, size_t end,
               const Outputs& outputs) const {
    const auto is_wanted = [&](uint32_t argument) { return outputs[argument + 1] != nullptr; };
    Integrand::At at(integrand_, std::ranges::any_of(integrand_.varied(), is_wanted));
    const size_t width = at.outputs();
    std::array<double, kMostArguments> values{};
    std::vector<double> limits;
    for (size_t row = first; row < end; ++row) {
      for (size_t i = 0; i < arguments.size(); ++i) values[i] = arguments[i][row];
      at.SetArguments(values);
      for (size_t output = 0; output < width; ++output) limits.push_back(at.limit(moving_, output));
    }

    const double start = at.limit(1 - moving_);
    const auto write = [&](size_t row, const double* sums, double at_start, double at_end) {
      for (size_t output = 0; output < width; ++output) {
        double* const rows = outputs[output == 0 ? 0 : integrand_.varied()[output - 1] + 1];
        double result = sums[output];
        if (output > 0) {
          result = AddLink(limits[(row - first) * width + output], at_end, result);
          result = AddLink(at.limit(1 - moving_, output), -at_start, result);
        }
        if (rows != nullptr) rows[row] = moving_ == 1 ? result : -result;
      }
      if (std::isnan(sums[0]) && failure_note != nullptr)
        *failure_note = Cat("the integral of ", place_, " ", kFailure);
    };

    // The rows above the start and those below it, each by their distance.
    std::array<std::vector<std::pair<double, size_t>>, 2> sides;
    for (size_t row = first; row < end; ++row) {
      const double limit = limits[(row - first) * width];
      if (limit > start || limit < start) {
        sides[limit > start ? 0 : 1].emplace_back(limit > start ? limit : -limit, row);
        continue;
      }
      std::vector<double> here;
      at.Evaluate({&start, 1}, here);
      write(row, std::vector(width, limit == start ? 0 : kNaN).data(), here[0], here[0]);
    }
    for (size_t side = 0; side < sides.size(); ++side) {
      if (sides[side].empty()) continue;
      std::ranges::sort(sides[side]);
      std::vector<double> ends;
      for (const auto& [distance, row] : sides[side])
        ends.push_back(side == 0 ? distance : -distance);
      const Antiderivative sums = Integrate(at, start, ends);
      for (size_t i = 0; i < ends.size(); ++i)
        write(sides[side][i].second, &sums.outputs[i * width], sums.at_start, sums.at_ends[i]);
    }
  }

  Integrand integrand_;
  Shape shape_;
  size_t moving_;
  std::string place_;
};

// For each node, whether it is `leaf` or reads it.
std::vector<bool> Readers(const Graph& graph, std::span<const NodeId> roots, NodeId leaf) {
  std::vector<bool> reads(graph.size());
  for (const NodeId id : graph.Needs(roots))
    reads[id] = id == leaf || std::ranges::any_of(graph[id].arguments,
                                                  [&](NodeId part) -> bool { return reads[part]; });
  return reads;
}

// The highest nodes under `roots` that satisfy `is_outside`, less the constants.
std::vector<NodeId> Frontier(const Graph& graph, std::span<const NodeId> roots,
                             absl::FunctionRef<bool(NodeId)> is_outside) {
  std::vector<NodeId> outside = graph.Needs(roots);
  std::erase_if(outside, std::not_fn(is_outside));
  std::vector<NodeId> frontier = graph.Needs(roots, outside);
  std::erase_if(frontier, [&](NodeId id) { return !is_outside(id) || graph.AsConstant(id); });
  return frontier;
}

// The one value of columns through which `inputs` vary by row, if a series in it can be trusted. An
// exponential or a test of a column could hide a narrow feature between the series' nodes.
std::optional<NodeId> AbscissaOf(const Graph& graph, std::vector<NodeId> inputs) {
  std::erase_if(inputs, [&](NodeId id) { return !graph[id].varies_by_row(); });
  if (inputs.size() == 1 && graph[inputs[0]].stage == Stage::kColumn) return inputs[0];
  const std::vector<NodeId> columns = ColumnsOf(graph, inputs);
  if (columns.size() != 1) return std::nullopt;
  using enum Op;
  constexpr std::array kGentle = {kAdd,   kSubtract, kMultiply, kDivide, kNegate,
                                  kPower, kSqrt,     kLog,      kLog1p,  kLog10};
  const auto is_gentle = [&](NodeId id) {
    return id == columns[0] || !graph[id].varies_by_row() ||
           std::ranges::count(kGentle, graph[id].op) > 0;
  };
  return std::ranges::all_of(graph.Needs(inputs), is_gentle) ? std::optional(columns[0])
                                                             : std::nullopt;
}

// `parts` are the integrand and the limits.
absl::StatusOr<NodeId> IntegralOf(Graph& graph, NodeId variable, std::array<NodeId, 3> parts,
                                  const std::string& place) {
  const std::vector<bool> moves = Readers(graph, parts, variable);
  std::vector<NodeId> inputs = Frontier(graph, parts, [&](NodeId id) { return !moves[id]; });
  const std::optional<NodeId> x = AbscissaOf(graph, inputs);
  const auto gather = [&](absl::FunctionRef<bool(NodeId)> is_input) {
    inputs =
        Frontier(graph, parts, [&](NodeId id) { return id == x || (!moves[id] && is_input(id)); });
    std::ranges::stable_partition(inputs, [&](NodeId id) { return id == x; });
  };
  gather([&](NodeId id) { return !x || !graph[id].varies_by_row(); });
  if (inputs.size() > Routine::kMostArguments)
    gather([&](NodeId id) { return graph[id].arguments.empty() || graph[id].op == Op::kMember; });
  if (inputs.size() > Routine::kMostArguments)
    return BadInput("an integral may read at most ", Routine::kMostArguments,
                    " parameters and columns");

  Graph inner;
  absl::flat_hash_map<NodeId, NodeId> copies = {{variable, inner.Leaf(Op::kInput, 0)}};
  std::vector<uint32_t> varied;
  for (uint32_t i = 0; i < inputs.size(); ++i) {
    copies[inputs[i]] = inner.Leaf(Op::kParameter, i);
    if (graph[inputs[i]].varies_by_point()) varied.push_back(i);
  }
  for (const NodeId id : graph.Needs(parts, inputs)) {
    if (copies.contains(id)) continue;
    Node node = graph[id];
    for (NodeId& argument : node.arguments) argument = copies.at(argument);
    if (node.op == Op::kLookup &&
        std::ranges::any_of(std::span(node.arguments).subspan(1),
                            [&](NodeId choice) { return inner[choice].varies_by_row(); }))
      return BadInput("a list may not read the variable of an integral");
    copies[id] = inner.Insert(std::move(node));
  }
  ASSIGN_OR_RETURN(Integrand integrand,
                   Integrand::Compile(std::move(inner), copies[parts[0]],
                                      {copies[parts[1]], copies[parts[2]]}, varied));

  Routine::Shape shape = Routine::Shape::kUnknown;
  size_t moving = 1;
  if (x) {
    const std::vector<bool> reads = Readers(graph, parts, *x);
    const bool cumulative = !reads[parts[0]] && reads[parts[1]] != reads[parts[2]];
    shape = cumulative ? Routine::Shape::kCumulative : Routine::Shape::kSmooth;
    moving = cumulative && reads[parts[1]] ? 0 : 1;
  }
  auto integral = std::make_shared<const Integral>(std::move(integrand), shape, moving, place);
  if (!inputs.empty())
    return graph.Insert({.op = Op::kRoutine, .arguments = inputs, .routine = std::move(integral)});
  double value = 0;
  integral->RunOnce({}, {&value});
  if (std::isnan(value)) return BadInput("this integral ", kFailure);
  return graph.Constant(value);
}

// Takes the factors that do not read the variable outside, which may leave a simpler integral.
absl::StatusOr<NodeId> BindIntegral(Graph& graph, NodeId variable, std::array<NodeId, 3> parts,
                                    const std::string& place) {
  const std::vector<bool> moves = Readers(graph, parts, variable);
  std::vector<std::pair<Op, NodeId>> factors;
  for (NodeId& integrand = parts[0]; moves[integrand];) {
    const Node& node = graph[integrand];
    if (node.op != Op::kMultiply && node.op != Op::kDivide) break;
    const auto [op, a, b] = std::tuple(node.op, node.arguments[0], node.arguments[1]);
    if (!moves[b]) {
      factors.emplace_back(op, b);
      integrand = a;
      continue;
    }
    if (moves[a]) break;
    factors.emplace_back(Op::kMultiply, a);
    integrand = op == Op::kMultiply ? b : graph.Divide(Graph::kOne, b);
    if (op == Op::kDivide) break;
  }
  ASSIGN_OR_RETURN(NodeId result, IntegralOf(graph, variable, parts, place));
  if (graph[result].stage == Stage::kColumn)
    graph.Require({result, graph.Apply(Op::kIsFinite, {result}), Cat("the integral ", kFailure)});
  for (const auto& [op, factor] : std::views::reverse(factors))
    result = graph.Apply(op, {result, factor});
  return result;
}

}  // namespace

void DefineIntegrate(Library& library) {
  library.Define("integrate(f, m, low, high)", BindIntegral,
                 "the integral of f over the new name m");
}

std::string FailedIntegral(absl::FunctionRef<void()> evaluate) {
  std::string note;
  std::string* const outer = std::exchange(failure_note, &note);
  evaluate();
  failure_note = outer;
  return note;
}

}  // namespace steelyard
