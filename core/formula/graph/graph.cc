#include "core/formula/graph/graph.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/base/numbers.h"
#include "core/formula/graph/curve.h"
#include "core/formula/graph/routine.h"

namespace steelyard {
namespace {

Stage StageOf(const Node& node, const Graph& graph) {
  switch (node.op) {
    case Op::kColumn:
    case Op::kCode:
    case Op::kDate:
      return Stage::kColumn;
    case Op::kParameter:
    case Op::kTotal:
    case Op::kGroupTotals:
      return Stage::kParameter;
    case Op::kMember:
      return graph[node.arguments[0]].varies_by_row() ? Stage::kMixed : Stage::kParameter;
    case Op::kGathered:
    case Op::kInput:
    case Op::kVariable:
    case Op::kSum:
    case Op::kAdjointSum:
      return Stage::kMixed;
    default:
      unsigned bits = 0;
      for (const NodeId argument : node.arguments)
        bits |= static_cast<unsigned>(graph[argument].stage);
      return static_cast<Stage>(bits);
  }
}

bool IsTruthValue(Op op) {
  return (op >= Op::kLess && op <= Op::kOr) || op == Op::kIsFinite || op == Op::kRarely;
}

}  // namespace

double ValueOf(const Node& node, std::span<const double> arguments) {
  const double first = arguments.front();
  const std::span<const double> rest = arguments.subspan(1);
  switch (node.op) {
    case Op::kLookup:
      return first >= 0 && first < rest.size() ? rest[static_cast<size_t>(first)] : kNaN;
    case Op::kSearch:
      return std::ranges::upper_bound(rest, first) - rest.begin();
    case Op::kCurve:
      return node.curve->At(first, rest, node.index);
    case Op::kRoutine: {
      double value = 0;
      node.routine->RunOnce(arguments, {&value});
      return value;
    }
    default:
      return OperationOf(node.op).value(first, rest.empty() ? 0 : rest.front(), arguments.back());
  }
}

Graph::Graph() {
  Constant(0);
  Constant(1);
}

std::optional<double> Graph::AsConstant(NodeId id) const {
  return nodes_[id].op == Op::kConstant ? std::optional(nodes_[id].value) : std::nullopt;
}

NodeId Graph::Constant(double value) { return Insert({.value = value}); }

NodeId Graph::Leaf(Op op, size_t index) {
  return Insert({.op = op, .index = static_cast<uint32_t>(index)});
}

NodeId Graph::Apply(Op op, std::vector<NodeId> arguments) {
  return Insert({.op = op, .arguments = std::move(arguments)});
}

NodeId Graph::Insert(Node node) {
  node.stage = StageOf(node, *this);
  if (const std::optional<NodeId> simpler = Simplify(node)) return *simpler;
  const std::span<const double> table =
      node.routine ? node.routine->table() : std::span<const double>();
  std::vector<uint64_t> key = {
      static_cast<uint64_t>(node.op), std::bit_cast<uint64_t>(node.value), node.index,
      reinterpret_cast<uintptr_t>(node.curve),
      table.empty() ? reinterpret_cast<uintptr_t>(node.routine.get()) : table.size()};
  key.insert(key.end(), node.arguments.begin(), node.arguments.end());
  for (const double value : table) key.push_back(std::bit_cast<uint64_t>(value));
  const auto [entry, is_new] = ids_.try_emplace(std::move(key), nodes_.size());
  if (is_new) nodes_.push_back(std::move(node));
  return entry->second;
}

// Only rules that hold for every double.
std::optional<NodeId> Graph::Simplify(const Node& node) {
  const std::vector<NodeId>& arguments = node.arguments;
  if (arguments.empty()) return std::nullopt;
  if (node.stage == Stage::kConstant) {
    std::vector<double> values(arguments.size());
    std::ranges::transform(arguments, values.begin(), [&](NodeId id) { return nodes_[id].value; });
    return Constant(ValueOf(node, values));
  }
  const NodeId first = arguments.front();
  const NodeId last = arguments.back();
  switch (node.op) {
    case Op::kAdd:
      if (first == kZero) return last;
      [[fallthrough]];
    case Op::kSubtract:
      if (last == kZero) return first;
      break;
    case Op::kMultiply:
      if (first == kOne) return last;
      [[fallthrough]];
    case Op::kDivide:
      if (last == kOne) return first;
      break;
    case Op::kNotEqual:
      if (last == kZero && IsTruthValue(nodes_[first].op)) return first;
      break;
    case Op::kAnd:
      if (first == kZero || last == kZero) return kZero;
      break;
    case Op::kIf:
      if (const auto test = AsConstant(first)) return *test != 0 ? arguments[1] : last;
      break;
    case Op::kChain:
      if (first == kZero || arguments[1] == kZero) return last;
      break;
    case Op::kMember:
      if (const auto i = AsConstant(first)) {
        return *i >= 0 && *i < node.value
                   ? Leaf(Op::kParameter, node.index + static_cast<size_t>(*i))
                   : Constant(kNaN);
      }
      break;
    case Op::kLookup:
      if (const auto i = AsConstant(first); i && *i >= 0 && *i + 1 < arguments.size()) {
        return arguments[static_cast<size_t>(*i) + 1];
      }
      break;
    default:
      break;
  }
  return std::nullopt;
}

NodeId Graph::Power(NodeId base, NodeId exponent) {
  constexpr double kMostMultiplied = 8;
  const double n = AsConstant(exponent).value_or(kNaN);
  if (n == 0.5) return Apply(Op::kSqrt, {base});
  if (n != std::floor(n) || std::abs(n) > kMostMultiplied || AsConstant(base)) {
    return Apply(Op::kPower, {base, exponent, Apply(Op::kLog, {base})});
  }
  if (n < 0) return Divide(kOne, Power(base, Constant(-n)));
  if (n < 2) return n == 0 ? kOne : base;
  const NodeId root = Power(base, Constant(std::floor(n / 2)));
  return Multiply(Multiply(root, root), std::fmod(n, 2) == 1 ? base : kOne);
}

std::vector<NodeId> Graph::Needs(std::span<const NodeId> roots,
                                 std::span<const NodeId> stops) const {
  std::vector<bool> needed(size());
  std::vector<bool> stopped(size());
  for (const NodeId id : roots) needed[id] = true;
  for (const NodeId id : stops) stopped[id] = true;
  std::vector<NodeId> order;
  for (NodeId id = roots.empty() ? 0 : std::ranges::max(roots) + 1; id-- > 0;) {
    if (!needed[id]) continue;
    order.push_back(id);
    if (stopped[id]) continue;
    for (const NodeId argument : nodes_[id].arguments) needed[argument] = true;
  }
  std::ranges::reverse(order);
  return order;
}

}  // namespace steelyard
