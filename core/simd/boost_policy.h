// How Boost.Math is called.
#pragma once

#include <boost/math/policies/policy.hpp>
#include <cmath>
#include <exception>

#include "core/base/numbers.h"

namespace steelyard::special {

namespace math = boost::math;

using Policy = math::policies::policy<math::policies::overflow_error<math::policies::ignore_error>,
                                      math::policies::promote_double<false>>;

// Boost throws outside a domain, and does not expect NaN.
template <typename Function, typename... Doubles>
double OrNaN(Function function, Doubles... arguments) {
  if ((std::isnan(arguments) || ...)) return kNaN;
  try {
    return function();
  } catch (const std::exception&) {
    return kNaN;
  }
}

}  // namespace steelyard::special
