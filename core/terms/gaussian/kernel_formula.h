// Reads a kernel as users write it: sums and products of named kernels, and of factors that
// depend on parameters.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/gp/kernels/kernel.h"
#include "core/model/tables.h"

namespace steelyard {

// Once all brackets are multiplied out.
inline constexpr size_t kMostKernelProducts = 256;
inline constexpr size_t kMostKernelFactors = 8;

struct KernelFunction {
  // One shape of core/gp, with formulas of the signature's names.
  struct Part {
    gp::Shape shape;
    std::string_view rate;
    std::string_view form = "0";
    std::string_view amplitude = "1";
  };

  std::string_view signature;
  std::string_view help;
  std::vector<Part> parts;
  // As a function of the distance in several inputs, it would not be positive definite.
  bool needs_one_input = false;

  std::string_view name() const { return signature.substr(0, signature.find('(')); }
};

std::span<const KernelFunction> KernelFunctions();

// As in "matern12, matern32 and sho".
std::string LinearTimeKernelNames();

struct BoundKernel {
  gp::Kernel kernel = {};
  // The kernel's arguments. None varies by row, and each product has its own amplitude.
  std::vector<NodeId> arguments = {};
  // The entries of `x` that it reads, which are its dimensions.
  std::vector<size_t> inputs = {};
  // One for each component: its name under [define], or else those of its kernels.
  std::vector<std::string> component_names = {};
};

// `inputs` are the entries of `x`.
absl::StatusOr<BoundKernel> BindKernel(Graph& graph, const Formula& formula,
                                       std::span<const NodeId> inputs, const Scope& scope,
                                       const KeptRows& data);

}  // namespace steelyard
