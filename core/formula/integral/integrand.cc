#include "core/formula/integral/integrand.h"

#include <algorithm>

#include "core/base/numbers.h"
#include "core/formula/language/library.h"
#include "core/formula/transform/gradient.h"
#include "core/formula/transform/sums.h"

namespace steelyard {
namespace {

// Past exp(-30), an exponential has died away.
constexpr double kExponentOfDecay = 30;

struct Switches {
  std::vector<NodeId> jumps;
  std::vector<NodeId> others;
};

// A rule that samples the integrand could pass over a narrow box or peak. The formula says where
// they are: where a test changes, where a square is 0, and where an exponent turns or falls away.
absl::StatusOr<Switches> FindSwitches(Graph& graph, NodeId integrand, NodeId variable) {
  Switches switches;
  const auto add = [&](std::vector<NodeId>& list, NodeId id) {
    if (graph[id].varies_by_row() && std::ranges::count(list, id) == 0) list.push_back(id);
  };
  for (const NodeId id : graph.Needs({{integrand}})) {
    const Node node = graph[id];
    if (!node.varies_by_row() || node.arguments.empty()) continue;
    const NodeId a = node.arguments.front();
    const NodeId b = node.arguments.back();
    using enum Op;
    // clang-format off
    switch (node.op) {
      // A switch is positive just where its test holds, or just where it does not.
      case kLess: add(switches.jumps, graph.Subtract(b, a)); break;
      case kLessOrEqual: add(switches.jumps, graph.Subtract(a, b)); break;
      case kSign:
        add(switches.jumps, a);
        add(switches.jumps, graph.Apply(kNegate, {a}));
        break;
      case kAtan2: add(switches.jumps, graph.Apply(kNegate, {a})); break;
      case kMin: case kMax: add(switches.others, graph.Subtract(a, b)); break;
      case kSearch:
        for (const NodeId knot : std::span(node.arguments).subspan(1))
          add(switches.others, graph.Subtract(a, knot));
        break;
      case kMultiply:
        if (a == b) add(switches.others, a);
        break;
      case kAbs: case kLogistic: case kTanh: case kCosh: case kErf: case kErfc: case kLog1pSquare:
        add(switches.others, a);
        break;
      case kExp: case kExpm1: {
        ASSIGN_OR_RETURN(const auto slope, DifferentiateForward(graph, {{a}}, variable));
        add(switches.others, slope.front());
        add(switches.others, graph.Add(a, graph.Constant(kExponentOfDecay)));
        break;
      }
      case kFloor: case kCeil: case kRound: case kMod: case kBitAnd: case kIsFinite:
        return BadInput("the jumps of ", Library::Standard().functions()[static_cast<size_t>(node.op)].name(),
                        " cannot be integrated over; write them with `if`");
      default: break;
    }
    // clang-format on
  }
  // A test that holds only briefly does so around a turning point of its switch.
  ASSIGN_OR_RETURN(const auto turns, DifferentiateForward(graph, switches.jumps, variable));
  for (const NodeId turn : turns) add(switches.others, turn);
  return switches;
}

}  // namespace

absl::StatusOr<Integrand> Integrand::Compile(Graph graph, NodeId integrand,
                                             std::array<NodeId, 2> limits,
                                             std::vector<uint32_t> varied) {
  const NodeId variable = graph.Leaf(Op::kInput, 0);
  ASSIGN_OR_RETURN(const Switches switches, FindSwitches(graph, integrand, variable));
  std::array<std::vector<NodeId>, kPrograms> results = {{{integrand}, {integrand}, switches.jumps}};
  results[kSwitches].insert(results[kSwitches].end(), switches.others.begin(),
                            switches.others.end());
  ASSIGN_OR_RETURN(results[kSwitchSlopes], DifferentiateForward(graph, switches.jumps, variable));
  std::array<std::vector<NodeId>, 2> of_limits = {{{limits[0]}, {limits[1]}}};
  std::vector<NodeId> roots = {integrand, limits[0], limits[1]};
  roots.insert(roots.end(), switches.jumps.begin(), switches.jumps.end());
  for (const uint32_t argument : varied) {
    ASSIGN_OR_RETURN(const std::vector<NodeId> slopes,
                     DifferentiateForward(graph, roots, graph.Leaf(Op::kParameter, argument)));
    results[kOutputs].push_back(slopes[0]);
    of_limits[0].push_back(slopes[1]);
    of_limits[1].push_back(slopes[2]);
    results[kSwitchSlopes].insert(results[kSwitchSlopes].end(), slopes.begin() + 3, slopes.end());
  }

  Integrand compiled;
  compiled.varied_ = std::move(varied);
  compiled.switches_ = results[kSwitches].size();
  compiled.jumps_ = switches.jumps.size();
  for (std::vector<NodeId>& nodes : results) {
    for (NodeId& node : nodes) node = ForEveryRow(graph, node);
  }
  const auto schedule = [&](std::initializer_list<std::vector<NodeId>> lists) {
    std::vector<NodeId> all;
    for (const std::vector<NodeId>& list : lists) all.insert(all.end(), list.begin(), list.end());
    return compiled.scalars_.Schedule(graph, all);
  };
  compiled.value_part_ = schedule({results[kValue], results[kSwitches], {limits[0], limits[1]}});
  compiled.derivative_part_ =
      schedule({results[kOutputs], results[kSwitchSlopes], of_limits[0], of_limits[1]});
  for (size_t end = 0; end < of_limits.size(); ++end) {
    for (const NodeId node : of_limits[end])
      compiled.limits_[end].push_back(compiled.scalars_.slot(node));
  }
  for (size_t i = 0; i < kPrograms; ++i) {
    compiled.programs_[i] =
        TileProgram(graph, compiled.scalars_, {.leaves = {variable}, .results = {results[i]}});
  }
  return compiled;
}

Integrand::At::At(const Integrand& integrand, bool derivatives)
    : integrand_(integrand), outputs_(1 + (derivatives ? integrand.varied_.size() : 0)) {}

void Integrand::At::SetArguments(std::span<const double> arguments) {
  arguments_ = arguments;
  integrand_.scalars_.Start(arguments, scalars_);
  integrand_.scalars_.Run(integrand_.value_part_, scalars_);
  if (outputs_ > 1) integrand_.scalars_.Run(integrand_.derivative_part_, scalars_);
}

void Integrand::At::Run(Program program, size_t results, std::span<const double> places,
                        std::vector<double>& values) const {
  values.resize(results * places.size());
  TileRunner runner(integrand_.programs_[program], scalars_.data(), {}, 1);
  double* const tile = runner.spare(0);
  runner.SetLeaf(0, tile);
  ForEachTile(0, places.size(), [&](size_t first, size_t count) {
    std::copy_n(&places[first], count, tile);
    std::fill(tile + count, tile + RoundUp(count, kLanes), tile[0]);
    runner.Run(TileProgram::kForward, count);
    for (size_t i = 0; i < results; ++i)
      std::copy_n(runner.result(TileProgram::kForward, i), count,
                  &values[i * places.size() + first]);
    return true;
  });
}

void Integrand::At::Evaluate(std::span<const double> places, std::vector<double>& outputs) const {
  Run(outputs_ > 1 ? kOutputs : kValue, outputs_, places, outputs);
}

void Integrand::At::EvaluateSwitches(std::span<const double> places,
                                     std::vector<double>& switches) const {
  Run(kSwitches, integrand_.switches_, places, switches);
}

std::vector<double> Integrand::At::VelocityOfJump(size_t number, double place) const {
  const size_t jumps = integrand_.jumps_;
  std::vector<double> slopes;
  Run(kSwitchSlopes, outputs_ * jumps, {&place, 1}, slopes);
  std::vector<double> velocity(outputs_);
  for (size_t output = 1; output < outputs_; ++output)
    velocity[output] = AddLink(slopes[output * jumps + number], -1 / slopes[number], 0);
  return velocity;
}

}  // namespace steelyard
