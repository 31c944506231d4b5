// Files that NumPy and Astropy wrote: see data/make.py.
#include "core/base/random.h"
#include "tests/io/tables/tables.h"
#include "tests/support/model_files.h"
#include "tests/support/paths.h"
#include "tests/support/status.h"

namespace steelyard::testing {
namespace {

TEST(Npy, ReadsPlainArraysInEitherOrder) {
  EXPECT_EQ(Shown(ReadBytes(SampleFile("plain.npy"))), "column_1=1.5|3 column_2=-2|400");
  EXPECT_EQ(Shown(ReadBytes(SampleFile("by_columns.npy"), WithNames({"x", "y"}))),
            "x=1.5|3 y=-2|400");
  EXPECT_EQ(Shown(ReadBytes(SampleFile("by_columns.npy"), AsMatrix())), "matrix=1.5|-2|3|400");
  EXPECT_EQ(Shown(ReadBytes(SampleFile("vector.npy"))), "column_1=-1|2");
  ExpectBadInput(ReadBytes(SampleFile("vector.npy"), AsMatrix()), "t.csv", "square");
  ExpectBadInput(ReadBytes(SampleFile("plain.npy").substr(0, 150)), "t.csv", "1 of its 2 rows");
}

TEST(Npy, ReadsStructuredArrays) {
  const Table table = Must(ReadBytes(SampleFile("structured.npy")));
  EXPECT_EQ(Shown(table), "flag=1|0 x=0.1|inf id=Ω m|€𝄞 tag=007|a v_1=1|3 v_2=2|4000000000");
  EXPECT_EQ(table.Locate(1), "t.csv row 2");
}

TEST(Npy, JoinsWithText) {
  const std::string array = SampleFile("plain.npy");
  const std::vector<FileBytes> files = {{"a.npy", array}, {"b.txt", "5 6\n"}};
  const Table table = Must(ReadTable(files, WithNames({"x", "y"})));
  EXPECT_EQ(Shown(table), "x=1.5|3|5 y=-2|400|6 source=a.npy|a.npy|b.txt");
  EXPECT_EQ(table.Locate(2), "b.txt:1");
}

TEST(Ecsv, ReadsWhatAstropyWrites) {
  EXPECT_EQ(Shown(ReadBytes(SampleFile("astropy.ecsv"))),
            "x=1.5|nan|inf n=1|nan|3 count=0|1|65535 name=SN 1|a\"b|c good=True|False|True");
}

TEST(Fits, ReadsWhatAstropyWrites) {
  const std::string bytes = SampleFile("astropy.fits");
  EXPECT_EQ(
      Shown(ReadBytes(bytes)),
      "x=1.5|nan|inf n=1|nan|3 count=0|1|65535 name=SN 1|a\"b|c good=1|0|1 v_1=1|3|5 v_2=2|4|6");
  ExpectBadInput(ReadBytes(bytes.substr(0, 2880)), "t.csv", "no binary table");
  ExpectBadInput(ReadBytes(bytes.substr(0, 5770)), "t.csv", "cut short");
  const std::string unpadded = bytes.substr(0, bytes.find_last_not_of('\0') + 8);
  EXPECT_EQ(Shown(ReadBytes(unpadded)), Shown(ReadBytes(bytes)));
  std::string damaged = bytes;
  damaged.replace(damaged.find("TFIELDS") + 29, 1, "T");
  ExpectBadInput(ReadBytes(damaged), "t.csv", "TFIELDS");
}

TEST(Fits, ReadsAKeplerLightCurve) {
  SKIP_WITHOUT_SHARED_DATA();
  const Table table = Must(LoadTable(SharedPath("data/gp/kplr001430163-2010355172524_llc.fits")));
  EXPECT_EQ(table.rows(), 4375);
  EXPECT_EQ(table.Find("TIME")->numbers[1], 630.1958592942756);
  EXPECT_EQ(table.Find("PDCSAP_FLUX")->numbers[100], 2058764.25);
}

// Damage ends in an error or in a whole table, never in a crash or in ragged columns.
TEST(Readers, SurviveDamagedFiles) {
  Random random(3, Purpose::kTest);
  constexpr std::string_view kMarks = "0199-.,;'\"#()[] \n\r\tAPe|";
  for (const char* name :
       {"plain.npy", "structured.npy", "astropy.ecsv", "astropy.fits", "identifiers.npy",
        "cases/cds.mrt", "cases/ipac.tbl", "cases/vizier.tsv", "cases/table.rdb",
        "cases/fitres_as.csv", "cases/text_arrays.fits", "cases/mask_columns.ecsv"}) {
    const std::string whole = SampleFile(name);
    for (int trial = 0; trial < 500; ++trial) {
      std::string bytes = whole;
      for (size_t edits = 1 + random.Below(6); edits > 0; --edits) {
        bytes[random.Below(bytes.size())] = kMarks[random.Below(kMarks.size())];
      }
      if (trial % 10 == 0) bytes.resize(random.Below(bytes.size()));
      const absl::StatusOr<Table> table = ReadBytes(bytes);
      if (!table.ok()) continue;
      for (const Column& column : table->columns) {
        ASSERT_EQ(column.numbers.size(), table->rows());
        ASSERT_EQ(column.codes.size(), column.has_text() ? table->rows() : 0);
      }
    }
  }
}

}  // namespace
}  // namespace steelyard::testing
