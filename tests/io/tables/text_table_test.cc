#include <zlib.h>

#include <bit>
#include <cmath>

#include "absl/strings/str_format.h"
#include "core/base/random.h"
#include "tests/io/tables/tables.h"
#include "tests/support/model_files.h"
#include "tests/support/paths.h"
#include "tests/support/status.h"

namespace steelyard::testing {
namespace {

using ::testing::ElementsAre;

std::string Gzipped(std::string text) {
  z_stream stream = {};
  deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

TEST(TextTable, ReadsOneTableHoweverItWasSaved) {
  for (const char* text : {
           "x,y\n1.5,-2\n3,400\n",
           "x,y\r\n1.5,-2\r\n3,400",
           "x,y\r1.5,-2\r3,400\r",
           "\xEF\xBB\xBFx,y\n1.5,-2\n3,400\n",
           "x\ty\n1.5\t-2\n3\t400\n",
           "x;y\n1.5;-2\n3;400\n",
           "x;y\n1,5;-2\n3;400\n",
           "x\ty\n1,5\t-2\n3\t400\n",
           "x,y\n\"1,5\",-2\n3,400\n",
           "x|y\n1.5|-2\n3|400\n",
           "  x     y\n  1.5  -2\n  3   400  \n",
           "x\t\ty\n1.5\t-2\n3 \t\t400\n",
           "x , y \n1.5, -2\n3 ,400\n",
           "\"x\",\"y\"\n\"1.5\",\"-2\"\n\"3\",\"400\"\n",
           "x,y,\n1.5,-2,\n3,400,\n,,\n,,\n",
           "x,y\n1.5,-2,\n3,400,\n",
           ",x,y\n,1.5,-2\n,3,400\n",
           "# made today\n\nx,y\n\n1.5,-2 # good\n  \n# \"odd\n3,400\n\n",
           "x y\n1.5 -2 # \"good\n3 400\n",
           "# Some notes here\n# x y\n1.5 -2\n3 400\n",
           "#x,y\n1.5,-2\n3,400\n",
           "# x y\n1.5,-2\n3,400\n",
           "# x, y\n1.5 -2\n3 400\n",
           "# columns: x y\n# [m] [s]\n1.5 -2\n3 400\n",
           "My results\n\nx y\n1.5 -2\n3 400\n",
           "Results of run 7\nx y\n1.5 -2\n3 400\n",
           "Results of run 7\nx,y\n1.5,-2\n3,400\n",
           "Results,\nx,y\n1.5,-2\n3,400\n",
           "Exported by,Ann\nRows,2\n\nx,y\n1.5,-2\n3,400\n",
           "x,y\n[m],(s)\n1.5,-2\n3,400\n",
           "x    y\n--- ---\n1.5 -2\n3 400\n",
           "sep=;\nx;y\n1.5;-2\n3;400\n",
           "```csv\nx,y\n1.5,-2\n3,400\n```\n",
           "x,y\n1.5,-2\nx,y\n3,400\n",
           "x,y\n+1.5,\u22122\n0.3D+01,4.0d2\n",
           "# caf\xE9\nx,y\n15e-1,-2.\n3,4E2\n",
           "# %ECSV 1.0\n# ---\n# datatype: [{name: x, unit: m}, {name: y}]\nx y\n1.5 -2\n3 400\n",
           "\nNVAR: 2\nVARNAMES: x y\n# note\nSN: 1.5 -2\n\nSN:   3 400\nEND:\n",
       }) {
    EXPECT_EQ(Shown(ReadBytes(text)), "x=1.5|3 y=-2|400") << text;
    EXPECT_EQ(Shown(ReadBytes(Gzipped(text))), "x=1.5|3 y=-2|400") << text;
  }
}

TEST(TextTable, KeepsTextAsWrittenAndNumbersAmongIt) {
  const Table table = Must(ReadBytes("id,z\n007,1\n03D1,2\n\"a,\"\"b\"\"\nc\",3\nNA,4\n007,5\n"));
  EXPECT_EQ(Shown(table), "id=007|03D1|a,\"b\"\nc|NA|007 z=1|2|3|4|5");
  EXPECT_EQ(table.columns[0].labels.size(), 4);
  EXPECT_EQ(table.columns[0].numbers[0], 7);
  EXPECT_TRUE(std::isnan(table.columns[0].numbers[1]));
  EXPECT_EQ(table.Locate(3), "t.csv:6");
  EXPECT_EQ(Shown(ReadBytes("SN name\tz\nSN 2011\t1\nSN 2012\t2\n")),
            "SN name=SN 2011|SN 2012 z=1|2");
  EXPECT_EQ(Shown(ReadBytes("field z\nC1,C2 1\nX1,X2 2\n")), "field=C1,C2|X1,X2 z=1|2");
  EXPECT_EQ(Shown(ReadBytes("a,b\nu,v\nw,x\n")), "a=u|w b=v|x");
  EXPECT_EQ(Shown(ReadBytes("n,z\ncaf\xE9,1\n")), "n=caf\\xe9 z=1");
  EXPECT_THAT(Must(ReadBytes("ok,z\nTrue,1\nFalse,2\n")).columns[0].numbers, ElementsAre(1, 0));
}

TEST(TextTable, NoRowVanishesForABadCell) {
  EXPECT_EQ(Shown(ReadBytes("x,y\n#DIV/0!,1\n2,3\n4,5\n")), "x=#DIV/0!|2|4 y=1|3|5");
  EXPECT_EQ(Shown(ReadBytes("x,y\nabout 1,1\n2,3\n4,5\n")), "x=about 1|2|4 y=1|3|5");
  EXPECT_EQ(Shown(ReadBytes("x,y\n,1\nNA,nan\n4,inf\n")), "x=nan|nan|4 y=1|nan|inf");
  EXPECT_EQ(Shown(ReadBytes("x\nlost\n2\n3\n4\n")), "x=lost|2|3|4");
  EXPECT_EQ(Shown(ReadBytes("<0.1\n2\n3\n", WithNames({"x"}))), "x=<0.1|2|3");
  EXPECT_EQ(Shown(ReadBytes("lost 1\n2 3\n4 5\n", WithNames({"x", "y"}))), "x=lost|2|4 y=1|3|5");
  EXPECT_EQ(Shown(ReadBytes("# x y\nlost 1\n2 3\n4 5\n")), "x=lost|2|4 y=1|3|5");
}

TEST(TextTable, RefusesARowOfTotals) {
  ExpectBadInput(ReadBytes("id,y\na,1.1\nb,2.2\nTotal:,3.3\n"), "t.csv:4", "'Total:'", "'y'");
  ExpectBadInput(ReadBytes("id,y\n1,10\n2,11\n3,11\n\nAVERAGE,10.67\n"), "t.csv:6");
  EXPECT_EQ(Shown(ReadBytes("band,y\nsoft,1\nhard,2\ntotal,7\n")), "band=soft|hard|total y=1|2|7");
}

TEST(TextTable, DoesNotGuessAtThousands) {
  EXPECT_EQ(Shown(ReadBytes("x;y\n1,234;1\n2,500;2\n")), "x=1,234|2,500 y=1|2");
  EXPECT_EQ(Shown(ReadBytes("x;y\n1,234;1\n0,500;2\n")), "x=1.234|0.5 y=1|2");
}

TEST(TextTable, NamesItsColumns) {
  EXPECT_EQ(Shown(ReadBytes("1 2\n3 4\n", WithNames({"a", "b"}))), "a=1|3 b=2|4");
  EXPECT_EQ(Shown(ReadBytes("x,y\n1,2\n", WithNames({"a", "b"}))), "a=1 b=2");
  EXPECT_EQ(Shown(ReadBytes(",x\n0,5\n1,6\n")), "column_1=0|1 x=5|6");
  EXPECT_EQ(Shown(ReadBytes("x,x,y\n1,2,3\n")), "x_1=1 x_2=2 y=3");
  EXPECT_EQ(Shown(ReadBytes("x,y\n")), "x= y=");
  EXPECT_EQ(Shown(ReadBytes("x\n1.5\n")), "x=1.5");
  EXPECT_EQ(Shown(ReadBytes("Position,,\nx,y,z\n1,2,3\n")), "x=1 y=2 z=3");
  EXPECT_EQ(Shown(ReadBytes("#a b c\n1 0\n2 0\n")), "a=1|2 b=0|0");
}

TEST(TextTable, NamesThePlaceAndCauseOfWhatItRefuses) {
  ExpectBadInput(ReadBytes(""), "t.csv", "empty");
  ExpectBadInput(ReadBytes("1,2\n3,4\n"), "t.csv:1", "`names`");
  ExpectBadInput(ReadBytes("# SN name z\na 1\nb 2\n"), "t.csv:2", "2 columns");
  ExpectBadInput(ReadBytes("1,2\n", WithNames({"a"})), "2 columns", "`names` has 1");
  ExpectBadInput(ReadBytes("x,y\n1,2\n3,4\n5,6\n7\n"), "t.csv:5", "1 cell");
  ExpectBadInput(ReadBytes("x y\n1\n3 4\n5 6\n"), "t.csv:2", "1 cell");
  ExpectBadInput(ReadBytes("x,y\n1,2\n3,4,5\n6,7\n"), "t.csv:3", "3 cells");
  ExpectBadInput(ReadBytes("x,y\nkm,s\n1,2\n3,4\n"), "t.csv:1", "line 2", "header");
  ExpectBadInput(ReadBytes("x,y\n1,2\n3,4\n5,\"6\n7,8\n"), "t.csv:4", "quote");
  ExpectBadInput(ReadBytes("VARNAMES: a b\nSN: 1 2\n3 4\n"), "t.csv:3", "SN:");
  ExpectBadInput(ReadBytes("VARNAMES: a b\nSN: 1 2\nVARNAMES: b a\n"), "t.csv:3", "differs");
  ExpectBadInput(ReadBytes("PK\x03\x04..."), "t.csv", ".xlsx");
  ExpectBadInput(ReadBytes(Gzipped("x\n1\n2\n").substr(0, 15)), "t.csv", "cut short");
}

TEST(TextTable, KeepsToItsLimits) {
  constexpr auto kOverLimit = absl::StatusCode::kResourceExhausted;
  ExpectError(ReadBytes(Gzipped(std::string(2'000'000, '\n')), {}, {.bytes = 100'000}), kOverLimit,
              "unpacks");
  ExpectError(ReadBytes("x\n1\n2\n3\n", {}, {.bytes = 20}), kOverLimit, "t.csv");
  ExpectError(ReadBytes("a,b,c\n1,2,3\n", {}, {.columns = 2}), kOverLimit, "2 columns");

  std::stop_source stop;
  stop.request_stop();
  const std::vector<FileBytes> files = {{"t.csv", "x\n1\n"}};
  ExpectError(ReadTable(files, {}, {.stop = stop.get_token()}), absl::StatusCode::kCancelled, "");
}

TEST(TextTable, JoinsFilesByColumnName) {
  const std::string packed = Gzipped("z id\n") + Gzipped("\n2 x\n");
  const std::vector<FileBytes> files = {
      {"a.csv", "id,z\n007,1\n"}, {"b.gz", packed}, {"c", "id,z\n"}};
  const Table table = Must(ReadTable(files, {}));
  EXPECT_EQ(Shown(table), "id=007|x z=1|2 source=a.csv|b.gz");
  EXPECT_EQ(table.Locate(1), "b.gz:3");
  const std::vector<FileBytes> unlike = {{"a.csv", "x,y\n1,2\n"}, {"b.csv", "x\n1\n"}};
  ExpectBadInput(ReadTable(unlike, {}), "b.csv", "'y'", "a.csv");
}

TEST(TextTable, LongFilesReadToTheBitOnAnyThreads) {
  Random random(1, Purpose::kTest);
  std::string text = "x,note\n";
  std::vector<double> numbers;
  std::vector<size_t> lines;
  for (size_t row = 0, line = 2; row < 40'000; ++row) {
    numbers.push_back(random.Normal() * std::exp(50 * random.Normal()));
    lines.push_back(line);
    absl::StrAppendFormat(&text, "%.17g,\"a\n%d\"\n%s", numbers.back(), row % 7,
                          row % 1000 == 0 ? "# note\n" : "");
    line += row % 1000 == 0 ? 3 : 2;
  }
  const std::vector<FileBytes> files = {{"t.csv", text}};
  ThreadPool pool(3);
  for (const Execution& execution : {Execution(), Execution{.pool = &pool}}) {
    const Table table = Must(ReadTable(files, {}, execution));
    ASSERT_EQ(table.columns[0].numbers, numbers);
    for (size_t row = 0; row < numbers.size(); row += 37) {
      ASSERT_EQ(table.columns[1].codes[row], row % 7);
      ASSERT_EQ(table.Locate(row), Cat("t.csv:", lines[row]));
    }
  }
}

TEST(TextTable, ReadsMatrices) {
  for (const char* text : {"2\n1\n0.5\n3\n4\n", "2\n1 0.5\n3 4\n", "# C\n1 0.5\n3 4",
                           "a,b\n1,0.5\n3,4\n", "1;0,5\r\n3;4\r\n"}) {
    EXPECT_EQ(Shown(ReadBytes(text, AsMatrix())), "matrix=1|0.5|3|4") << text;
  }
  ExpectBadInput(ReadBytes("2\n1\n2\n3\n", AsMatrix()), "t.csv", "3 values");
  ExpectBadInput(ReadBytes("1 2 3\n4 5 6\n", AsMatrix()), "2 rows of 3");
  ExpectBadInput(ReadBytes("1 2\n3\n", AsMatrix()), "t.csv:2");
  ExpectBadInput(ReadBytes("1 2\n3 x\n", AsMatrix()), "t.csv:2", "'x'");
}

TEST(TextTable, ReadsRealFiles) {
  SKIP_WITHOUT_SHARED_DATA();
  const Table hubble = Must(LoadTable(SharedPath("data/pantheon/lcparam_full_long_zhel.txt")));
  EXPECT_EQ(hubble.rows(), 1048);
  EXPECT_EQ(hubble.columns.size(), 18);
  EXPECT_EQ(hubble.Find("mb")->numbers[0], 22.93445);
  EXPECT_EQ(Must(LoadTable(SharedPath("data/pantheon/lcparam_DS17f.txt"))).rows(), 40);
  EXPECT_EQ(Must(LoadTable(SharedPath("data/pantheon/sys_DS17f.txt"), AsMatrix())).rows(), 1600);
  EXPECT_EQ(Must(LoadTable(SharedPath("data/pantheon/Ancillary_G10.FITRES"))).rows(), 1048);
  EXPECT_EQ(Must(LoadTable(SharedPath("data/toy/bank.csv.gz"))).rows(), 67'218);

  const Table mocks = Must(LoadTable(SharedPath("data/pantheon/mocks/*.FITRES")));
  EXPECT_EQ(mocks.Find("source")->labels.size(), 29);
  EXPECT_EQ(mocks.Find("SIM_AV")->numbers[0], -9);
  EXPECT_EQ(mocks.Locate(0), "sim_combG100.FITRES:11");

  const v1::TableInfo co2 = DescribeTable(Must(LoadTable(SharedPath("data/gp/co2_weekly.csv"))));
  EXPECT_EQ(co2.columns(1).missing(), 59);
  EXPECT_FALSE(co2.columns(1).text());
}

}  // namespace
}  // namespace steelyard::testing
