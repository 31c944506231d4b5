#include "core/formula/transform/fidelity.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace steelyard {
namespace {

// How an operation answers to a change in the last digits of its arguments.
enum class Response : uint8_t {
  kSum,
  // The sign of the result follows from those of the arguments.
  kProduct,
  kChoice,
  kOdd,
  // Smooth, and never negative.
  kPositive,
  kSmooth,
  // The domain ends at 0.
  kRoot,
  kLogarithm,
  // The domain ends elsewhere, and at no positive number.
  kShiftedEdge,
  // The result jumps.
  kThreshold,
  // Nothing is known, so nothing may change.
  kOther,
};

Response ResponseOf(Op op) {
  using enum Op;
  // clang-format off
  switch (op) {
    case kAdd: case kSubtract:
      return Response::kSum;
    case kMultiply: case kDivide: case kNegate: case kAbs:
      return Response::kProduct;
    case kIf: case kMin: case kMax:
      return Response::kChoice;
    case kExpm1: case kSinh: case kTanh: case kAtan: case kErf: case kLog1pSquare:
      return Response::kOdd;
    case kExp: case kLogistic: case kCosh: case kErfc:
      return Response::kPositive;
    case kSin: case kCos: case kTan: case kLogAddExp:
      return Response::kSmooth;
    case kSqrt: case kPower:
      return Response::kRoot;
    case kLog: case kLog10:
      return Response::kLogarithm;
    case kLog1p: case kLgamma:
      return Response::kShiftedEdge;
    case kLess: case kLessOrEqual: case kEqual: case kNotEqual: case kAnd: case kOr: case kIsFinite:
    case kFloor: case kCeil: case kRound: case kSign: case kMod: case kBitAnd: case kRarely:
    case kLookup: case kSearch:
      return Response::kThreshold;
    default:
      return Response::kOther;
  }
  // clang-format on
}

bool IsSquare(const Node& node) {
  return node.op == Op::kMultiply && node.arguments[0] == node.arguments[1];
}

// The arguments that the result is made of, which leaves out the test of an `if`.
std::span<const NodeId> ValueArguments(const Node& node) {
  return std::span(node.arguments).subspan(node.op == Op::kIf ? 1 : 0);
}

bool IsNeverNegative(const Node& node) {
  return IsSquare(node) || node.op == Op::kAbs || node.op == Op::kSqrt ||
         ResponseOf(node.op) == Response::kPositive;
}

}  // namespace

bool IsThreshold(Op op) { return ResponseOf(op) == Response::kThreshold; }

bool Assumption::Holds(Kind kind, double value) {
  if (kind == kZero) return value == 0;
  if (kind == kNotNegative) return value >= 0;
  return std::abs(value) <= kLargestModerate && std::abs(value) >= 1 / kLargestModerate;
}

Fidelity::Fidelity(const Graph& graph, std::span<const NodeId> roots, const Premises& premises)
    : graph_(graph),
      premises_(premises),
      demands_(graph.size()),
      noisy_(graph.size()),
      assumed_(graph.size()) {
  std::vector<NodeId> order = graph.Needs(roots);
  std::erase_if(order, [&](NodeId id) { return graph[id].stage != Stage::kMixed; });
  for (const NodeId id : order) noisy_[id] = FindsNoise(graph[id]);
  for (const NodeId id : std::views::reverse(order)) {
    const Node& node = graph[id];
    if (ResponseOf(node.op) == Response::kSum) {
      if (Has(id, kSign) && !IsLiteral(id) && !CannotCancel(id)) demands_[id] |= kLiteral | kAtEdge;
      demands_[id] |= kOrdered;
    }
    if (noisy_[id]) demands_[id] &= ~kOrdered;
    for (size_t i = 0; i < node.arguments.size(); ++i)
      demands_[node.arguments[i]] |= DemandOn(id, i);
  }
}

bool Fidelity::FindsNoise(const Node& node) const {
  const auto is_noisy = [&](NodeId id) -> bool { return noisy_[id]; };
  const auto is_log_of_column = [&](NodeId id) {
    return graph_[id].stage == Stage::kColumn &&
           (graph_[id].op == Op::kLog || graph_[id].op == Op::kLog1p);
  };
  switch (ResponseOf(node.op)) {
    case Response::kProduct:
      // As in index * log(x).
      if (IsSquare(node) ||
          (node.op == Op::kMultiply && std::ranges::any_of(node.arguments, is_log_of_column)))
        return true;
      [[fallthrough]];
    case Response::kSum:
      return std::ranges::any_of(node.arguments, is_noisy);
    case Response::kChoice:
      return std::ranges::any_of(ValueArguments(node), is_noisy) &&
             std::ranges::all_of(ValueArguments(node),
                                 [&](NodeId id) { return is_noisy(id) || graph_.AsConstant(id); });
    case Response::kThreshold:
      return false;
    case Response::kOther:
      return node.op == Op::kCurve || node.op == Op::kRoutine;
    default:
      return true;
  }
}

int Fidelity::DemandOn(NodeId id, size_t argument) {
  constexpr int kOfEdge = kLiteral | kAtEdge;
  const Node& node = graph_[id];
  const Response response = ResponseOf(node.op);
  const int own = demands_[id];
  if (response == Response::kThreshold || (node.op == Op::kIf && argument == 0) ||
      Has(id, kAtThreshold)) {
    return kLiteral | kAtThreshold;
  }
  if (response == Response::kOther) return kOfEdge;
  if (IsLiteral(id)) {
    // An exact power is worth its cost where it alone is set against a number, as in 100 - x^a.
    const auto varies = [&](NodeId part) { return graph_[part].stage == Stage::kMixed; };
    const bool alone = std::ranges::count_if(ValueArguments(node), varies) == 1;
    return kLiteral | (alone ? own & kAtEdge : 0);
  }
  switch (response) {
    case Response::kSum: {
      const auto is_positive = [&](NodeId term) { return graph_.AsConstant(term) > 0; };
      return own & (std::ranges::any_of(node.arguments, is_positive) ? kOrdered : kOrdered | kSign);
    }
    case Response::kProduct:
      return own | (node.op == Op::kDivide && argument == 1 ? kSign : 0);
    case Response::kChoice:
    case Response::kOdd:
      return own;
    case Response::kSmooth:
      return Has(id, kSign) ? kOfEdge : 0;
    case Response::kRoot:
      return argument == 0 ? kSign : 0;
    case Response::kLogarithm:
      return Has(id, kSign) ? kOfEdge : kSign;
    case Response::kShiftedEdge:
      if (!CannotCancel(node.arguments[0])) return kOfEdge;
      return node.op == Op::kLog1p ? own : Has(id, kSign) ? kOfEdge : kSign;
    default:
      return 0;
  }
}

// Whether the node is made of terms that are not negative, which it then assumes. A node without
// noise is hardly quicker for being regrouped, and so is not worth an assumption that may fail.
bool Fidelity::CannotCancel(NodeId id) {
  if (!noisy_[id] || !MayBeTakenAsNotNegative(id)) return false;
  AssumeNotNegative(id);
  return true;
}

bool Fidelity::MayBeTakenAsNotNegative(NodeId id) {
  if (const auto known = not_negative_.find(id); known != not_negative_.end()) return known->second;
  const Node& node = graph_[id];
  const auto verdict = [&] {
    if (IsNeverNegative(node)) return true;
    if (node.stage == Stage::kConstant) return node.value >= 0;
    if (node.stage == Stage::kColumn) return premises_.facts_of(id).not_negative;
    if (node.stage == Stage::kParameter)
      return premises_.assumptions != nullptr && node.op != Op::kNegate;
    if (node.op == Op::kPower) return MayBeTakenAsNotNegative(node.arguments[0]);
    return (node.op == Op::kAdd || node.op == Op::kMultiply || node.op == Op::kDivide ||
            ResponseOf(node.op) == Response::kChoice) &&
           std::ranges::all_of(ValueArguments(node),
                               [&](NodeId part) { return MayBeTakenAsNotNegative(part); });
  }();
  return not_negative_[id] = verdict;
}

void Fidelity::AssumeNotNegative(NodeId id) {
  const Node& node = graph_[id];
  if (assumed_[id] || !node.varies_by_point() || IsNeverNegative(node)) return;
  assumed_[id] = true;
  if (node.stage == Stage::kParameter)
    return premises_.assumptions->push_back({id, Assumption::kNotNegative});
  if (node.op == Op::kPower) return AssumeNotNegative(node.arguments[0]);
  for (const NodeId part : ValueArguments(node)) AssumeNotNegative(part);
}

}  // namespace steelyard
