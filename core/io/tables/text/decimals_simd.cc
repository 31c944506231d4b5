// Each vector lane reads a cell of its own, with no branch on its sign or length.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/base/numbers.h"
#include "core/io/tables/cell_rules.h"
#include "core/io/tables/text/decimals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/io/tables/text/decimals_simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h must come first.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace steelyard::HWY_NAMESPACE {

// The remainders below are exact only where a multiply-add is fused.
#if HWY_NATIVE_FMA
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A cell is read in words, back from its end. Three hold 17 digits after "0.0000".
constexpr int kWordBytes = 8;
constexpr int kMostWords = kDecimalMargin / kWordBytes;
// 10^22 is the last power of ten that a double holds exactly.
constexpr int kMostDecimals = 22;

struct alignas(64) CellWords {
  CellBatch::Each<uint64_t> first;
  // The last word comes first.
  std::array<CellBatch::Each<uint64_t>, kMostWords> last;
  // Without the sign, in each of its bytes.
  CellBatch::Each<uint64_t> lengths;
  // How many of `last` the longest cell needs.
  int needed = 0;
};

uint64_t WordAt(const char* text) {
  uint64_t word = 0;
  std::memcpy(&word, text, sizeof word);
  return word;
}

constexpr uint64_t InEachByte(uint8_t byte) { return byte * uint64_t{0x0101'0101'0101'0101}; }

void LoadWords(const CellBatch& cells, CellWords& words) {
  const size_t count = cells.count;
  size_t longest = 0;
  // The last vector's spare lanes hold empty cells.
  std::fill_n(&words.lengths[count], CellBatch::kGroup, 0);
  for (size_t i = 0; i < count; ++i) {
    const std::string_view text = cells.Text(i);
    words.first[i] = WordAt(text.begin());
    HWY_UNROLL(3)
    for (int word = 0; word < kMostWords; ++word) {
      words.last[word][i] = WordAt(text.end() - ptrdiff_t{kWordBytes} * (word + 1));
    }
    // A cell that is too long is turned down as an empty one is.
    const size_t length = text.size() - (*text.begin() == '-' ? 1 : 0);
    words.lengths[i] = length <= kDecimalMargin ? InEachByte(length) : 0;
    longest = std::max(longest, length);
  }
  words.needed = std::min<size_t>(kMostWords, DivideUp(longest, kWordBytes));
}

// A lane is a cell.
constexpr hn::CappedTag<double, CellBatch::kGroup> kDoubles;
constexpr hn::RebindToUnsigned<decltype(kDoubles)> kWords;
constexpr hn::Repartition<uint8_t, decltype(kDoubles)> kBytes;
using Doubles = hn::Vec<decltype(kDoubles)>;
using Words = hn::Vec<decltype(kWords)>;

HWY_INLINE Doubles ToDoubles(Words small) {
  const Doubles shift = hn::Set(kDoubles, 0x1p52);
  return hn::Or(hn::BitCast(kDoubles, small), shift) - shift;
}

// Joins each two neighbouring digits to the base kBase into one that is twice as wide.
template <typename Wider, int kBase, typename Digits>
HWY_INLINE auto JoinPairs(Digits digits) {
  constexpr int kHalf = 4 * sizeof(Wider);
  const hn::Repartition<Wider, decltype(kWords)> wider;
  const auto pairs = hn::BitCast(wider, digits);
  return hn::ShiftRight<kHalf>(pairs * hn::Set(wider, (Wider{kBase} << kHalf) + 1));
}

HWY_INLINE Doubles NumberOfDigits(Words digits) {
  const auto fours = JoinPairs<uint32_t, 100>(JoinPairs<uint16_t, 10>(digits));
  return ToDoubles(hn::MulEven(fours, hn::Set(hn::DFromV<decltype(fours)>(), 10'000)) +
                   hn::ShiftRight<32>(hn::BitCast(kWords, fours)));
}

// What a cell's bytes say, without its sign.
struct Decimal {
  // All its digits as one whole number, which is the sum of these two.
  Doubles high;
  Doubles low;
  // Each is the sum of its bytes: of the decimal marks, and of the digits that follow one.
  Words marks;
  Words decimals;
  // Not zero if a byte is neither a digit nor a mark.
  Words strays;

  // `following` has, for each byte of `word`, the count of those after it in the cell.
  HWY_INLINE void Append(Words word, Words following, Words length, char decimal_mark) {
    const hn::RebindToSigned<decltype(kBytes)> signed_bytes;
    const auto inside = hn::BitCast(signed_bytes, following) < hn::BitCast(signed_bytes, length);
    const auto values = hn::IfThenElseZero(hn::RebindMask(kBytes, inside),
                                           hn::BitCast(kBytes, word) - hn::Set(kBytes, '0'));
    const auto is_mark = values == hn::Set(kBytes, static_cast<uint8_t>(decimal_mark - '0'));
    const Words mark = hn::BitCast(kWords, hn::VecFromMask(kBytes, is_mark));
    const Words digits = hn::AndNot(mark, hn::BitCast(kWords, values));
    strays |=
        hn::BitCast(kWords, hn::SaturatedSub(hn::BitCast(kBytes, digits), hn::Set(kBytes, 9)));
    marks += mark & hn::Set(kWords, InEachByte(1));
    decimals += mark & following;

    // The digits before a mark move up into its place, and the word then has one fewer.
    const auto unmarked = mark == hn::Zero(kWords);
    const Words before = hn::IfThenZeroElse(unmarked, mark - hn::Set(kWords, 1));
    const Doubles added =
        NumberOfDigits(hn::ShiftLeft<8>(digits & before) | hn::AndNot(before, digits));
    const Doubles scale = hn::IfThenElse(hn::RebindMask(kDoubles, unmarked), hn::Set(kDoubles, 1e8),
                                         hn::Set(kDoubles, 1e7));
    // `low` gathers what the product and the sum round away.
    const Doubles product = high * scale;
    low = hn::MulAdd(low, scale, hn::MulSub(high, scale, product));
    high = product + added;
    low += added - (high - product);
  }
};

HWY_INLINE Doubles PowerOfTen(Words exponent) {
  Doubles power = hn::Set(kDoubles, 1);
  double factor = 10;
  HWY_UNROLL(5)
  for (int bit = 1; bit <= kMostDecimals; bit *= 2, factor *= factor) {
    const auto takes = hn::RebindMask(kDoubles, hn::TestBit(exponent, hn::Set(kWords, bit)));
    power = hn::IfThenElse(takes, power * hn::Set(kDoubles, factor), power);
  }
  return power;
}

// The double nearest to (high + low) / divisor, or NaN where that is too near a tie to tell.
HWY_INLINE Doubles RoundedQuotient(Doubles high, Doubles low, Doubles divisor) {
  // The rough quotient and its correction are right to about 100 bits.
  constexpr double kDoubt = 0x1p-90;
  const Doubles reciprocal = hn::Set(kDoubles, 1) / divisor;
  const Doubles rough = high * reciprocal;
  const Doubles correction = (hn::NegMulAdd(rough, divisor, high) + low) * reciprocal;
  const Doubles doubt = rough * hn::Set(kDoubles, kDoubt);
  const Doubles upper = rough + (correction + doubt);
  return hn::IfThenElse(upper == rough + (correction - doubt), upper, hn::NaN(kDoubles));
}

}  // namespace

void ReadDecimals(char decimal_mark, CellBatch& cells) {
  CellWords words;
  LoadWords(cells, words);
  const auto sum_of_bytes = [](Words bytes)
                                HWY_ATTR { return hn::SumsOf8(hn::BitCast(kBytes, bytes)); };
  for (size_t i = 0; i < cells.count; i += hn::Lanes(kDoubles)) {
    const Words lengths = hn::Load(kWords, &words.lengths[i]);
    const Words none = hn::Zero(kWords);
    Decimal decimal = {hn::Zero(kDoubles), hn::Zero(kDoubles), none, none, none};
    for (int word = words.needed; word-- > 0;) {
      const uint64_t following = 0x0001'0203'0405'0607 + InEachByte(kWordBytes * word);
      decimal.Append(hn::Load(kWords, &words.last[word][i]), hn::Set(kWords, following), lengths,
                     decimal_mark);
    }
    const Words exponent = sum_of_bytes(decimal.decimals);
    const Doubles size = RoundedQuotient(decimal.high, decimal.low, PowerOfTen(exponent));

    const Words low_byte = hn::Set(kWords, 0xFF);
    const Words first = hn::Load(kWords, &words.first[i]);
    const auto negative = (first & low_byte) == hn::Set(kWords, '-');
    const auto from_zero = (hn::IfThenElse(negative, hn::ShiftRight<8>(first), first) & low_byte) ==
                           hn::Set(kWords, '0');
    const Doubles one = hn::Set(kDoubles, 1);
    const Doubles length = ToDoubles(lengths & low_byte);
    const Doubles marks = ToDoubles(sum_of_bytes(decimal.marks));
    const auto identifier =
        hn::And(marks < one, hn::Or(hn::And(hn::RebindMask(kDoubles, from_zero), length > one),
                                    size >= hn::Set(kDoubles, kLongInteger)));
    const auto plain =
        hn::And(hn::And(hn::RebindMask(kDoubles, decimal.strays == none), marks <= one),
                hn::And(length > marks, ToDoubles(exponent) <= hn::Set(kDoubles, kMostDecimals)));
    const Doubles number = hn::IfThenElse(hn::RebindMask(kDoubles, negative), hn::Neg(size), size);
    hn::Store(hn::IfThenElse(hn::AndNot(identifier, plain), number, hn::NaN(kDoubles)), kDoubles,
              &cells.numbers[i]);
  }
}

#else

void ReadDecimals(char, CellBatch& cells) { std::fill_n(cells.numbers.begin(), cells.count, kNaN); }

#endif

}  // namespace steelyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace steelyard {

HWY_EXPORT(ReadDecimals);

void ReadDecimals(char decimal_mark, CellBatch& cells) {
  HWY_DYNAMIC_DISPATCH(ReadDecimals)(decimal_mark, cells);
}

}  // namespace steelyard
#endif
