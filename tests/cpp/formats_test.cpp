#include <cmath>

#include "support.h"

namespace kldiv::test {
namespace {

template <class Half>
float value_of(unsigned bits) {
  return std::bit_cast<Half>(static_cast<std::uint16_t>(bits));
}

// Each value comes back as it was, and each midpoint goes to its even neighbour.
template <class Half>
void check_rounding(unsigned infinity) {
  for (unsigned bits = 0; bits + 1 < infinity; ++bits) {
    const float low = value_of<Half>(bits);
    const float high = value_of<Half>(bits + 1);
    const float middle = low + (high - low) / 2;
    ASSERT_EQ(Half(low).bits, bits);
    ASSERT_EQ(Half(-low).bits, bits | 0x8000U);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, high)).bits, bits + 1);
  }
  EXPECT_EQ(value_of<Half>(infinity), INFINITY);
  EXPECT_EQ(Half(3.4e38F).bits, infinity);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(NAN))));
}

TEST(Formats, Float16) {
  EXPECT_EQ(value_of<Float16>(1), 0x1p-24F);
  EXPECT_EQ(value_of<Float16>(0xc000), -2);
  EXPECT_EQ(value_of<Float16>(0x7bff), 65504);
  check_rounding<Float16>(0x7c00);
}

TEST(Formats, BFloat16) {
  EXPECT_EQ(value_of<BFloat16>(0x4049), 3.140625F);
  check_rounding<BFloat16>(0x7f80);
}

}  // namespace
}  // namespace kldiv::test
