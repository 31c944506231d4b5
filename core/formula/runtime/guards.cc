#include "core/formula/runtime/guards.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <set>
#include <span>

#include "absl/container/flat_hash_map.h"

namespace steelyard {
namespace {

// In multiplications. Looking at the test and packing the rows would eat the gain on a cheaper
// branch.
constexpr size_t kCostlyBranch = 100;
// Branches that are nested deeper are not told apart, which bounds the work for a long chain of
// `if`s.
constexpr size_t kMostOutcomes = 6;

// Roughly, in multiplications.
size_t CostOf(const Node& node) {
  using enum Op;
  // clang-format off
  switch (node.op) {
    case kSum: return node.arguments.size() / 3;
    case kDivide: case kSqrt: return 8;
    case kExp: case kLog: case kLog1p: case kLog10: case kLog1pSquare: case kCurve: return 20;
    case kPower: case kExpm1: case kLogistic: case kLogAddExp: case kSin: case kCos: return 35;
    case kTan: case kAsin: case kAcos: case kAtan: case kTanh: case kErf: case kErfc: case kLgamma: return 60;
    case kAtan2: case kSinh: case kCosh: case kRoutine: return 200;
    default: return 1;
  }
  // clang-format on
}

Guard Common(const Guard& a, const Guard& b) {
  Guard common;
  std::ranges::set_intersection(a, b, std::back_inserter(common));
  return common;
}

Guard Joined(const Guard& a, const Guard& b) {
  Guard joined;
  std::ranges::set_union(a, b, std::back_inserter(joined));
  return joined.size() <= kMostOutcomes ? joined : a;
}

using Guards = absl::flat_hash_map<NodeId, Guard>;

Guard Find(const Guards& guards, NodeId id) {
  const auto found = guards.find(id);
  return found == guards.end() ? Guard() : found->second;
}

// For each adjoint, the outcomes without which it is zero.
Guards SupportsOf(const Graph& graph, std::span<const NodeId> backward) {
  Guards supports;
  for (const NodeId id : backward) {
    const Node& node = graph[id];
    const auto of = [&](size_t argument) { return Find(supports, node.arguments[argument]); };
    Guard support;
    if (node.op == Op::kIf && std::ranges::count(node.arguments, Graph::kZero) == 1) {
      const bool holds = node.arguments[2] == Graph::kZero;
      support = Joined(of(holds ? 1 : 2), {{node.arguments[0], holds}});
    } else if (IsReduction(node.op)) {
      support = node.op == Op::kTotal ? Joined(of(0), of(1)) : of(0);
    } else if (node.op == Op::kAdjointSum) {
      for (size_t i = 1; i < node.arguments.size(); i += 3) {
        const Guard of_product = Joined(of(i + 1), of(i + 2));
        support = i == 1 ? of_product : Common(support, of_product);
      }
    }
    supports[id] = support;
  }
  return supports;
}

// The outcomes without which a node has no use for one of its arguments.
Guard GuardOfArgument(const Node& node, size_t argument, const Guards& supports, bool backward) {
  const auto of = [&](size_t other) { return Find(supports, node.arguments[other]); };
  if (node.op == Op::kIf && argument > 0) return {{node.arguments[0], argument == 1}};
  if (node.op == Op::kIf && backward && std::ranges::count(node.arguments, Graph::kZero) == 1)
    return Joined(of(1), of(2));
  if (node.op == Op::kTotal || (node.op == Op::kGroupTotals && argument == 1))
    return of(1 - argument);
  if (node.op == Op::kAdjointSum && argument % 3 != 1 && argument > 0)
    return of(argument % 3 == 2 ? argument + 1 : argument - 1);
  return {};
}

Guards GuardsOf(const Graph& graph, const std::array<std::vector<NodeId>, 2>& orders,
                const std::array<std::vector<NodeId>, 2>& results) {
  const Guards supports = SupportsOf(graph, orders[1]);
  Guards guards;
  for (const NodeId result : std::views::join(results)) guards[result] = {};
  for (const size_t pass : {1, 0}) {
    for (const NodeId id : std::views::reverse(orders[pass])) {
      const Node& node = graph[id];
      const Guard own = guards.at(id);
      for (size_t i = 0; i < node.arguments.size(); ++i) {
        const Guard use = Joined(own, GuardOfArgument(node, i, supports, pass == 1));
        const auto [entry, is_new] = guards.try_emplace(node.arguments[i], use);
        if (!is_new) entry->second = Common(entry->second, use);
      }
    }
  }
  std::map<Outcome, size_t> costs;
  for (const NodeId id : orders[0]) {
    for (const Outcome& outcome : guards[id]) costs[outcome] += CostOf(graph[id]);
  }
  for (auto& [id, guard] : guards) {
    guard = Joined(guard, Find(supports, id));
    const auto cheap = std::ranges::remove_if(
        guard, [&](const Outcome& outcome) { return costs[outcome] < kCostlyBranch; });
    guard.erase(cheap.begin(), cheap.end());
  }
  return guards;
}

// Stays with one guard for as long as any of its nodes is ready, and otherwise keeps to `order`.
std::vector<Section> Cut(const Graph& graph, std::span<const NodeId> order, const Guards& guards) {
  absl::flat_hash_map<NodeId, size_t> positions;
  for (size_t i = 0; i < order.size(); ++i) positions[order[i]] = i;
  std::vector<size_t> awaited(order.size());
  std::vector<std::vector<size_t>> waiting(order.size());
  std::map<Guard, std::set<size_t>> ready;
  for (size_t i = 0; i < order.size(); ++i) {
    const Guard& guard = guards.at(order[i]);
    std::vector<NodeId> needs = graph[order[i]].arguments;
    for (const Outcome& outcome : guard) needs.push_back(outcome.test);
    for (const NodeId need : needs) {
      if (!positions.contains(need)) continue;
      ++awaited[i];
      waiting[positions[need]].push_back(i);
    }
    if (awaited[i] == 0) ready[guard].insert(i);
  }

  std::vector<Section> sections;
  while (!ready.empty()) {
    // The empty guard sorts first, so a branch waits until all that it reads is there.
    auto& [guard, nodes] = *ready.begin();
    Section& section = sections.emplace_back(Section{guard, {}});
    while (!nodes.empty()) {
      const size_t next = nodes.extract(nodes.begin()).value();
      section.nodes.push_back(order[next]);
      for (const size_t other : waiting[next]) {
        if (--awaited[other] == 0) ready[guards.at(order[other])].insert(other);
      }
    }
    ready.erase(section.guard);
  }
  return sections;
}

}  // namespace

std::array<std::vector<Section>, 2> SectionsOf(const Graph& graph,
                                               const std::array<std::vector<NodeId>, 2>& orders,
                                               const std::array<std::vector<NodeId>, 2>& results) {
  if (std::ranges::none_of(orders[0], [&](NodeId id) { return graph[id].op == Op::kIf; }))
    return {{{{{}, orders[0]}}, {{{}, orders[1]}}}};
  const Guards guards = GuardsOf(graph, orders, results);
  return {Cut(graph, orders[0], guards), Cut(graph, orders[1], guards)};
}

}  // namespace steelyard
