#include "core/io/message_json.h"
#include "core/report/grid_page.h"
#include "core/report/report.h"

namespace steelyard {

absl::Status WriteProfileFiles(const ProfileResult& result, const v1::ModelInfo& model,
                               std::string_view name, const FileSink& sink) {
  v1::Profile profile = result.profile;
  RETURN_IF_ERROR(WriteBytes("profile.json", MessageJson(profile, /*indented=*/true), sink));
  RETURN_IF_ERROR(WriteCsv("profile.csv", result.path, sink));

  const std::vector<double> delta_chi2(profile.delta_chi2().begin(), profile.delta_chi2().end());
  profile.clear_delta_chi2();
  Json content = {{"kind", "profile"},
                  {"name", name},
                  {"axes", DescribeGrid(profile.axes(), delta_chi2, model)},
                  {"points", delta_chi2.size()},
                  {"profile", ToJson(profile)}};
  // The exact numbers take the place of the grid's.
  const Json intervals = content["profile"]["intervals"];
  for (int k = 0; k < profile.axes_size(); ++k) {
    content["axes"][k]["best"] = profile.best().at(profile.axes(k).parameter());
    content["axes"][k]["intervals"] = {intervals[2 * k], intervals[2 * k + 1]};
  }
  return WritePage("profile.html", content, sink);
}

}  // namespace steelyard
