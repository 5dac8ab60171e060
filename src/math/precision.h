// What the formulas need to know of a floating-point type.
#pragma once

#include <array>
#include <concepts>
#include <limits>

namespace kldiv {

template <std::floating_point T>
constexpr T two_to_the(int exponent) {
  T result = 1;
  for (; exponent > 0; --exponent) result *= 2;
  for (; exponent < 0; ++exponent) result /= 2;
  return result;
}

// Highest power first, as scripts/fit_polynomials.py prints them, with the worst relative error.
// long double shares double's: it is there for its range.
template <class T>
struct Polynomials {
  // (2^r − 1)/r for |r| ≤ 1/2: 5.1e-17
  static constexpr std::array kExp2Slope{
      4.4549605981865186e-10, 7.072585949269223e-09, 1.0178062445845774e-07, 1.321544258792169e-06,
      1.525273382983612e-05,  0.0001540353044173605, 0.0013333558146416936,  0.009618129107606888,
      0.0555041086648216,     0.24022650695910097,   0.6931471805599453};
  // (e^r − 1 − r)/r² for |r| ≤ ln(2)/2: 2.3e-16
  static constexpr std::array kExpCurve{
      2.5100375832561234e-08, 2.7620075879983367e-07, 2.7557268480310024e-06,
      2.4801521322368692e-05, 0.00019841269863040545, 0.0013888888917196719,
      0.008333333333330065,   0.041666666666624164,   0.16666666666666669,
      0.5000000000000001};
  // 2(atanh(s) − s)/s³ in z = s² ≤ 0.04: 4.1e-15
  static constexpr std::array kAtanhCurve{
      0.151136808935312,  0.15284232657100633, 0.18184588603804439, 0.22222183180681265,
      0.2857142883267973, 0.3999999999934565,  0.6666666666666693};
};

template <>
struct Polynomials<float> {
  // 4.9e-7, which is 1.7e-7 of 2^r
  static constexpr std::array kExp2Slope{0.00133813021F, 0.00966636837F, 0.0555038117F,
                                         0.240223497F, 0.693147182F};
  // 1.4e-7
  static constexpr std::array kExpCurve{0.00139261759F, 0.00836317334F, 0.0416665561F, 0.166665778F,
                                        0.5F};
  // 7.5e-7, which is 2e-8 of atanh(s)
  static constexpr std::array kAtanhCurve{0.299556047F, 0.399790168F, 0.666667163F};
};

template <std::floating_point T>
struct Precision : Polynomials<T> {
  using Limits = std::numeric_limits<T>;
  static constexpr int kDigits = Limits::digits;
  static constexpr int kBias = Limits::max_exponent - 1;
  static constexpr T kInfinity = Limits::infinity();
  static constexpr T kNaN = Limits::quiet_NaN();

  // Adding this rounds to an integer and leaves that integer in the low bits.
  static constexpr T kRounder = 3 * two_to_the<T>(kDigits - 2);
  // The least value that stays normal when its exponent is moved by one or two.
  static constexpr T kSmall = 4 * Limits::min();
  // A block of terms below this cannot overflow its sum.
  static constexpr T kLarge = two_to_the<T>(kBias - 14);

  // The likeliest class has weight 2^kUnitExponent, so that a weight underflows only long after
  // it has stopped mattering to a result in T's normal range.
  static constexpr int kUnitExponent = 80;
  static constexpr T kUnit = two_to_the<T>(kUnitExponent);
  // Up to this |d| = |log q − log p|, q is formed as p·e^d.
  static constexpr T kTameLogRatio = 32;
  // A weight that has underflowed still matters if its cost is above kModestCost, unless its
  // logarithm is below kOutOfReach. No finite input is that costly in long double.
  static constexpr T kModestCost = 65536;
  static constexpr T kOutOfReach = sizeof(T) > sizeof(double) ? -kBias / 2 : -3 * kBias;

  // ln 2 = kLn2 + kLn2Rest
  static constexpr T kLn2 = static_cast<T>(0x1.62e42fefa39efp-1L + 0x1.abc9e3b39803fp-56L);
  static constexpr T kLn2Rest =
      static_cast<T>((0x1.62e42fefa39efp-1L - kLn2) + 0x1.abc9e3b39803fp-56L);
};

}  // namespace kldiv
