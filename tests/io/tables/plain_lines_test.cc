// Long tables of numbers alone, which take the quick way through.
#include "core/io/tables/text/plain_lines.h"

#include <bit>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "core/base/random.h"
#include "tests/io/tables/tables.h"
#include "tests/support/status.h"
#include "tests/support/targets.h"

namespace steelyard::testing {
namespace {

std::string Digits(Random& random, size_t most) {
  std::string digits(random.Below(most + 1), '0');
  // Runs of 0 and 9 come near to ties and carries.
  const std::string_view choice = std::array{"0123456789", "0", "09", "9995"}[random.Below(4)];
  for (char& digit : digits) digit = choice[random.Below(choice.size())];
  return digits;
}

std::string RandomNumber(Random& random) {
  constexpr std::array kHard = {"9007199254740993",
                                "9007199254740992.5",
                                "9007199254740993.0",
                                "4503599627370497.5",
                                "0.0000000000000000000001",
                                ".00000000000000000000001",
                                "99999999999999999999999.",
                                "100000000000000000000000.",
                                "0.5",
                                "-0",
                                "-0.0",
                                "5.",
                                "9999999999999999999",
                                "18446744073709551616",
                                "-inf",
                                ".5",
                                "1E5",
                                "0.000000000000000000000000000001",
                                "4.9e-324"};
  switch (random.Below(8)) {
    case 0:
      return kHard[random.Below(kHard.size())];
    case 1:
      return absl::StrFormat("%.17g", random.Normal() * std::exp(9 * random.Normal()));
    default:
      return Cat(random.Below(2) == 0 ? "-" : "", Digits(random, 12), random.Below(10),
                 random.Below(5) == 0 ? "" : "." + Digits(random, 22));
  }
}

TEST(PlainLines, GiveTheBitsOfStrtod) {
  Random random(2, Purpose::kTest);
  std::string text = "a,b,c\n";
  std::array<std::vector<uint64_t>, 3> expected;
  for (int row = 0; row < 30'000; ++row) {
    for (std::vector<uint64_t>& column : expected) {
      const std::string number = RandomNumber(random);
      column.push_back(std::bit_cast<uint64_t>(std::strtod(number.c_str(), nullptr)));
      text += number + (&column == &expected.back() ? "\n" : ",");
    }
  }
  for (const std::string& saved :
       {text, absl::StrReplaceAll(text, {{",", ";"}, {".", ","}, {"\n", "\r\n"}}),
        absl::StrReplaceAll(text, {{",", "   "}}), absl::StrReplaceAll(text, {{",", "\t"}})}) {
    OnEveryTarget([&] {
      const Table table = Must(ReadBytes(saved));
      ASSERT_EQ(table.rows(), 30'000);
      for (size_t i = 0; i < expected.size(); ++i) {
        for (size_t row = 0; row < table.rows(); ++row)
          ASSERT_EQ(std::bit_cast<uint64_t>(table.columns[i].numbers[row]), expected[i][row])
              << row;
      }
      EXPECT_EQ(table.Locate(29'999), "t.csv:30001");
    });
  }
}

// One quote anywhere turns the quick way off.
TEST(PlainLines, LeaveOddLinesTheirMeaning) {
  std::string rows;
  for (int row = 0; row < 40; ++row) rows += Cat(row, ".25,-", row, ",1e3\n");
  for (const char* odd :
       {"1,,3",      "1,2,",         "1,2,3,",    "1,2",   "1,2,3,4", "1 , 2 ,3 ", "1,2,3 # note",
        "1,2,3#",    "1,x,3",        "1,2.5.1,3", "1,-,3", "1,.,3",   "-,2,3",     "1,--2,3",
        "1,2-,3",    "1,+2,1.0D+02", "1,2e,3",    "",      "# 1,2,3", "1,nan,NA",  "1,0x10,3",
        "1,2,3\r\r", "1/2,2,3",      "1,2:,3",    "a,b,c"}) {
    const std::string text = Cat("a,b,c\n", rows, odd, "\n", rows);
    OnEveryTarget(
        [&] { EXPECT_EQ(Shown(ReadBytes(text)), Shown(ReadBytes(text + "# \"\n"))) << odd; });
  }
}

TEST(PlainLines, ReadRowsAndCellsThatAreLongerThanAStretch) {
  std::string header = "a", row = "0." + std::string(3000, '3');
  for (int i = 1; i < 700; ++i) {
    header += Cat(",c", i);
    row += Cat(",", i, ".5");
  }
  OnEveryTarget([&] {
    const Table table = Must(ReadBytes(Cat(header, "\n", row, "\n", row, "\n", row, "\n")));
    EXPECT_THAT(table.columns[0].numbers, ::testing::Each(1.0 / 3));
    for (size_t i = 1; i < 700; ++i) EXPECT_EQ(table.columns[i].numbers, std::vector(3, i + 0.5));
  });
}

TEST(PlainLines, StopAtTheFirstOddLine) {
  std::string text;
  for (int row = 0; row < 50; ++row) text += row == 30 ? "1,a\n" : "1,2\n";
  std::array<std::vector<double>, 2> columns = {std::vector(50, 0.0), std::vector(50, 0.0)};
  size_t row = 10;
  size_t position = 40;
  TakePlainLines(text, {','}, {{columns[0].data(), columns[1].data()}}, position, row);
  EXPECT_EQ(row, 30);
  EXPECT_EQ(position, 120);
  EXPECT_EQ(columns[1][29], 2);
  EXPECT_EQ(CountPlainLines(text), 50);
}

}  // namespace
}  // namespace steelyard::testing
