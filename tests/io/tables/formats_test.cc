// What formats declare, and what may not be guessed.
#include <cmath>

#include "core/base/dates.h"
#include "tests/io/tables/tables.h"
#include "tests/support/status.h"

namespace steelyard::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Optional;
using ::testing::Pointwise;

absl::StatusOr<Table> ReadCase(const std::string& name, const v1::TableFormat& format = {}) {
  return ReadBytes(SampleFile("cases/" + name), format);
}

TEST(Headers, AreNotTakenFromProse) {
  ExpectBadInput(ReadCase("prose_header.txt"), "t.csv:5", "`names`");
  EXPECT_EQ(Must(ReadCase("prose_header.txt", WithNames({"y", "m", "t", "co2"}))).rows(), 4);
  for (const char* top : {
           "# Monthly mean CO2 readings.\n",
           "# Monthly mean CO2 readings\n",
           "# flux of the star\n",
           "# Source: NOAA GML Boulder\n",
           "# Written by: Jane Q Doe\n",
           "# monthly mean co2 readings\n# date average\n",
           "# The values of this file are\n# monthly mean co2 readings\n# from the observatory.\n",
           "Monthly mean CO2 readings.\n",
           "Readings of the observatory\n",
       }) {
    ExpectBadInput(ReadBytes(Cat(top, "2000 1 0.04 369.4\n2000 2 0.12 369.7\n")), "`names`");
  }
  ExpectBadInput(ReadBytes("# Data from Smith, and others\n1,2\n3,4\n"), "`names`");
}

TEST(Headers, AreFoundAmongRemarks) {
  for (const char* top : {
           "# Monthly mean readings.\n#\n# t flux err\n",
           "# t flux err\n# ---- ---- ----\n",
           "# t flux err\n# Taken in the summer.\n# seed = 5\n# 0 0 0\n",
           "Readings of Vega.\nt flux err\n",
       }) {
    EXPECT_EQ(Shown(ReadBytes(Cat(top, "1 2 3\n4 5 6\n"))), "t=1|4 flux=2|5 err=3|6") << top;
  }
  EXPECT_EQ(Shown(ReadBytes("# Time flux error\n1 2 3\n")), "Time=1 flux=2 error=3");
  EXPECT_EQ(Shown(ReadBytes("# time of day,flux\n1,2\n")), "time of day=1 flux=2");
}

TEST(Identifiers, KeepTheirSpelling) {
  EXPECT_EQ(Shown(ReadCase("long_ids.csv")), "id=1237648720693755918|1237648720693755919 y=1|9");
  EXPECT_EQ(Shown(ReadCase("text_ids.csv")), "id=007|7|1.1|1.10 y=1|9|1|9");
  const auto levels = [](const std::string& text) {
    return Must(ReadBytes(text)).columns[0].LevelsOfLabels();
  };
  EXPECT_THAT(levels("id\n007\n7\nNA\nnan\n"), ElementsAre("007", "7", ""));
  EXPECT_THAT(levels("id,y\n\"1.10\",1\n"), ElementsAre("1.10"));
  EXPECT_THAT(levels("id,y\n1.1,1\n1.10,2\nv2,3\n"), ElementsAre("1.1", "1.10", "v2"));
  EXPECT_THAT(levels("id,y\n15.0,1\nlost,2\n16,3\n"), ElementsAre("15", "lost", "16"));
  // These are only numbers.
  for (const char* text : {"x\n1.10\n1.1\n00.5\n", "\"x\",\"y\"\n\"1.10\",\"2.0\"\n", "x\n1e44\n",
                           "x,y\n\"1\",5\n\"2\",6\n", "x\n9007199254740991\n"}) {
    EXPECT_THAT(levels(text), ElementsAre()) << text;
  }
}

TEST(Identifiers, AreNoticedAnywhereInALongFile) {
  for (const char* odd :
       {"007", "9007199254740993", "-9007199254740993", "123456789012345678901234"}) {
    std::string text = "id,y\n";
    for (int row = 0; row < 60'000; ++row) text += Cat(row == 45'678 ? odd : "7", ",0.25\n");
    const Table table = Must(ReadBytes(text));
    EXPECT_THAT(table.columns[0].LevelsOfLabels(), ElementsAre("7", odd));
    EXPECT_FALSE(table.columns[1].has_text());
  }
}

TEST(Identifiers, SurviveBinaryFiles) {
  EXPECT_EQ(Shown(ReadBytes(SampleFile("identifiers.fits"))),
            "id=1237648720693755918|1237648720693755919| "
            "unsigned=18446744073709551615|18446744073709551614|7 code=007|7|1.10");
  EXPECT_EQ(Shown(ReadBytes(SampleFile("identifiers.npy"))),
            "id=1237648720693755918|-1237648720693755919 time=2024-01-09T18:00:00.5|");
}

TEST(Ecsv, ReadsWhatItsHeaderDeclares) {
  EXPECT_EQ(Shown(ReadCase("masked_row.ecsv")), "a=1|nan|3 b=1|nan|3");
  EXPECT_EQ(Shown(ReadCase("numeric_name.ecsv")), "z=0.1|0.2 4500=1|2");
  EXPECT_EQ(Shown(ReadCase("hash_cell.ecsv")), "z=0.1|0.2 name=#1|b");
  const std::string top =
      "# %ECSV 1.0\n# ---\n# datatype:\n# - name: id\n#   datatype: string\n"
      "# - {name: 'a b', datatype: float64,\n#   unit: m}\n";
  EXPECT_EQ(Shown(ReadBytes(top + "id \"a b\"\n1.10 1\n# note\n1.1 \"\"\n")),
            "id=1.10|1.1 a b=1|nan");
  ExpectBadInput(ReadBytes(top + "id c\n"), "t.csv:8", "names");
  ExpectBadInput(ReadBytes(top + "id \"a b\"\n#1 2\n"), "t.csv:9", "a row or a comment");
  ExpectBadInput(ReadBytes("# %ECSV 1.0\n# ---\n# datatype: [\nx\n1\n"), "ECSV header");
}

TEST(Masks, EmptyTheCellsThatAstropyMasked) {
  for (const char* name : {"mask_columns.ecsv", "mask_columns.fits"}) {
    const Table table = Must(ReadCase(name));
    for (const char* column : {"flux", "n", "ok"}) {
      const std::vector<double>& numbers = table.Find(column)->numbers;
      EXPECT_TRUE(numbers[0] == 1 && std::isnan(numbers[1]) && !std::isnan(numbers[2])) << column;
    }
    EXPECT_EQ(table.Find("s")->Cell(1), "");
    const Table renamed = Must(ReadCase(name, WithNames({"a", "b", "c", "d", "e", "f", "g", "h"})));
    EXPECT_EQ(renamed.columns[0].Cell(1), "nan");
  }
  EXPECT_EQ(Shown(ReadBytes("x,x.mask\n5,True\n")), "x=5 x.mask=True");
}

TEST(Snana, ReadsItsRowsUnderAnyKey) {
  EXPECT_EQ(Shown(ReadCase("mixed_keys.FITRES")), "CID=1|2 z=0.1|0.2");
  EXPECT_EQ(Shown(ReadCase("fitres_as.csv")), "CID=1|2 zHD=0.1|0.2");
  EXPECT_EQ(Shown(ReadCase("documented.HOSTLIB")), "GALID=1 z=0.1");
  std::string weights = "VARNAMES_WGTMAP: z WGT\n";
  for (int i = 0; i < 900; ++i) weights += "WGT: 0.1 1\n";
  EXPECT_EQ(Shown(ReadBytes(weights + "VARNAMES: GALID z\nWGT: 1 1\nGAL: 1 0.1\n")),
            "GALID=1 z=0.1");
  EXPECT_EQ(Shown(ReadBytes("\"VARNAMES:\";\"a\";\"b\"\n\"SN:\";\"1\";\"2\"\n")), "a=1 b=2");
  EXPECT_EQ(Shown(ReadBytes("VARNAMES: a b\nLIBID: 1 2\nLIBID: 3 4\nEND:\n")), "a=1|3 b=2|4");
  EXPECT_EQ(Shown(ReadBytes("VARNAMES: , a , b\nSN: , 1 , 2\n")), "a=1 b=2");
  ExpectBadInput(ReadBytes("VARNAMES:,a,b\n**SN:**,1,2\n"), "t.csv:2", "key");
  ExpectBadInput(ReadBytes("VARNAMES: a b\nSN: 1 2\nSM: 3 4\n"), "t.csv:3", "'SM'");
}

TEST(Columns, AreFlaggedForSentinelsAndStrayBytes) {
  const Table fitres = Must(ReadCase("sentinel.FITRES"));
  EXPECT_FALSE(fitres.columns[0].has_sentinels);
  EXPECT_TRUE(fitres.columns[1].has_sentinels);
  EXPECT_FALSE(Must(ReadBytes("x\n-9\n")).columns[0].has_sentinels);
  const Table latin = Must(ReadCase("latin1.csv"));
  EXPECT_TRUE(latin.columns[0].garbled);
  EXPECT_FALSE(latin.columns[1].garbled);
}

TEST(Catalogs, ReadAsDownloaded) {
  for (const char* name : {"vizier.tsv", "ipac.tbl"}) {
    EXPECT_EQ(Shown(ReadCase(name)), "Per=3.58|5.1 Vmag=16.01|15.42") << name;
  }
  for (const char* name : {"cds.mrt", "table.rdb"}) {
    EXPECT_EQ(Shown(ReadCase(name)), "z=0.1|0.2|0.3 mu=38|40|41") << name;
  }
  EXPECT_EQ(Must(ReadCase("cds.mrt")).Locate(2), "t.csv:16");

  const std::string rule = std::string(80, '-') + "\n";
  for (const std::string& text : std::vector<std::string>{
           Cat("#RESOURCE=x\n#Column\tid\t(A5)\n\nid\tmag\n \tmag\n-----\t----\n1.10 \t    \nNé "
               "#2\t12.5\n\n#END#\n"),
           "#RESOURCE=x\r\nid;mag\r\n;\r\n-----;----\r\n1.10 ;    \r\nNé #2;12.5\r\n",
           "# note\nid\tmag\n5S\t8N\n1.10\t\nNé #2\t12.5\n",
           Cat("\\a = 1\n|--id-|  mag|\n| char| real|\n|     |     |\n| null| -999|\n",
               "  1.10  -999 \n Né #2  12.5 \n"),
           Cat("Title: x\nByte-by-byte Description of file: t.dat\n", rule,
               "   Bytes Format Units   Label     Explanations\n", rule,
               "   1-  5  A5    ---     id        Name, and\n                  2 more words\n"
               "   6-  9  F4.1  mag     mag      *[-1/20[?=99.9 Magnitude\n",
               rule, "Note (1): x\n", rule, "1.10 99.9\nNé #212.5\n"),
       }) {
    EXPECT_EQ(Shown(ReadBytes(text)), "id=1.10|Né #2 mag=nan|12.5") << text;
  }
}

TEST(Catalogs, AreNotMistakenOrMisread) {
  EXPECT_EQ(Shown(ReadBytes("a\tb\nN\tS\nS\tN\n")), "a=N|S b=S|N");
  EXPECT_EQ(Shown(ReadBytes("a\tb\n1\t2\n--\t--\n3\t4\n")), "a=1|nan|3 b=2|nan|4");
  ExpectBadInput(ReadBytes("|  a|  b|\n   1   2\n    13  4\n"), "t.csv:3", "bars");
  ExpectBadInput(ReadBytes(SampleFile("cases/vizier.tsv") + "#Table\tnext\n"), "t.csv:8",
                 "second table");
  const std::string cds = SampleFile("cases/cds.mrt");
  ExpectBadInput(ReadBytes(cds.substr(0, cds.find("0.1 38.0"))), "no rows");
}

TEST(Fits, TakesTheTableThatHduNames) {
  const auto read = [](const std::string& hdu, const std::string& name = "two_tables.fits") {
    v1::TableFormat format;
    format.set_hdu(hdu);
    return ReadCase(name, format);
  };
  for (const char* hdu : {"", "1", "A"}) EXPECT_THAT(Must(read(hdu)).names(), ElementsAre("x"));
  for (const char* hdu : {"2", "B", "b"})
    EXPECT_THAT(Must(read(hdu)).names(), ElementsAre("x", "y"));
  for (const char* hdu : {"0", "3", "C"}) ExpectBadInput(read(hdu), "`hdu`", "1 'A', 2 'B'");
  ExpectBadInput(read("1", "dates.csv"), "not a FITS file");
}

TEST(Fits, CutsArraysOfText) {
  const Table table = Must(ReadCase("text_arrays.fits"));
  EXPECT_EQ(Cat(table.Find("s_1")->Cell(0), "|", table.Find("s_2")->Cell(0)), "ab|cd");
}

TEST(Dates, BecomeModifiedJulianDates) {
  for (const char* text : {"2024-01-09", "20240109", "2024/01/09", "2024-01-09T00:00"}) {
    EXPECT_THAT(ModifiedJulianDate(text), Optional(60'318)) << text;
  }
  for (const char* text : {"2024-01-09 18:00", "2024-01-09T18:00:00.000Z",
                           "2024-01-09T13:00:00-05:00", "2024-01-09 19:00:00 +0100"}) {
    EXPECT_THAT(ModifiedJulianDate(text), Optional(60'318.75)) << text;
  }
  EXPECT_THAT(ModifiedJulianDate("1858-11-17"), Optional(0));
  for (const char* text :
       {"", "01/02/2024", "01-02-03", "2023-02-29", "2024-01-09T25:00", "2024"}) {
    EXPECT_EQ(ModifiedJulianDate(text), std::nullopt) << text;
  }
}

v1::TableFormat Packed(v1::TableFormat::Packing packing, bool inverse = false) {
  v1::TableFormat format = AsMatrix();
  format.set_packed(packing);
  format.set_inverse(inverse);
  return format;
}

TEST(Matrices, AreUnpacked) {
  const v1::TableFormat upper = Packed(v1::TableFormat::UPPER);
  const v1::TableFormat lower = Packed(v1::TableFormat::LOWER);
  for (const char* text : {"1 2 3\n4 5\n6\n", "1 2 3 4 5 6", "3\n1\n2\n3\n4\n5\n6\n"}) {
    EXPECT_EQ(Shown(ReadBytes(text, upper)), "matrix=1|2|3|2|4|5|3|5|6") << text;
  }
  EXPECT_EQ(Shown(ReadBytes("1\n2 3\n4 5 6\n", lower)), "matrix=1|2|4|2|3|5|4|5|6");
  ExpectBadInput(ReadBytes("1\n2 3\n4 5 6\n", upper), "lower triangle");
  ExpectBadInput(ReadBytes("1 2 3 4 5", upper), "t.csv", "5 values", "has 3", "has 6");
  ExpectBadInput(ReadBytes("1 2\n2 4\n", upper), "whole square");
  ExpectBadInput(ReadBytes(SampleFile("plain.npy"), upper), "one dimension");
}

TEST(Matrices, AreInvertedFromAnNpz) {
  const std::string npz = SampleFile("survey.npz");
  v1::TableFormat format = Packed(v1::TableFormat::UPPER, /*inverse=*/true);
  ExpectBadInput(ReadBytes(npz, format), "`key`", "'nsn', 'cov'");
  format.set_key("cov");
  EXPECT_THAT(Must(ReadBytes(npz, format)).columns[0].numbers,
              Pointwise(DoubleNear(1e-14), {4.0, 1.0, 0.5, 1.0, 3.0, -1.0, 0.5, -1.0, 2.0}));
  ExpectBadInput(ReadBytes(npz.substr(0, npz.size() - 30), format), "damaged");
  ExpectError(ReadBytes(npz, format, {.bytes = 100}), absl::StatusCode::kResourceExhausted,
              "unpacks");
  const v1::TableFormat inverse = Packed(v1::TableFormat::WHOLE, /*inverse=*/true);
  ExpectBadInput(ReadBytes("1 2\n2 1\n", inverse), "positive definite");
  ExpectBadInput(ReadBytes("1 0.5\n0 1\n", inverse), "symmetric");
}

}  // namespace
}  // namespace steelyard::testing
