// Every way through the staging code, against the textbook formulas on rows that are far apart.
#include <cmath>

#include "support.h"

namespace kldiv::test {
namespace {

std::vector<double> softmax(const Stored& logits, std::int64_t row, const Shape& shape,
                            const Shape& strides) {
  std::vector<double> weights;
  double sum = 0;
  for (std::int64_t c = 0; c < shape[1]; ++c) {
    sum += weights.emplace_back(std::exp(logits[row * strides[0] + c * strides[1]]));
  }
  for (double& weight : weights) weight /= sum;
  return weights;
}

void check_layout(const Shape& shape, const Shape& strides, DType dtype) {
  const std::int64_t span = (shape[0] - 1) * strides[0] + (shape[1] - 1) * strides[1] + 1;
  const Stored a(normal_draws(span, 1), dtype);
  const Stored b(normal_draws(span, 2), dtype);
  Stored p_gradient(std::vector<double>(static_cast<std::size_t>(span)), dtype);
  Stored q_gradient = p_gradient;
  const std::vector<double> values =
      kl(logits(a.view(shape, strides)), logits(b.view(shape, strides)), {},
         {p_gradient.mutable_view(shape, strides), q_gradient.mutable_view(shape, strides)});

  const double rounding = size_of(dtype) == 2 ? 0x1p-8 : 0;
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    const std::vector<double> p = softmax(a, row, shape, strides);
    const std::vector<double> q = softmax(b, row, shape, strides);
    double expected = 0;
    for (std::size_t c = 0; c < p.size(); ++c) expected += p[c] * std::log(p[c] / q[c]);
    ASSERT_NEAR(values[static_cast<std::size_t>(row)], expected, 1e-5 * expected + 1e-15);
    for (std::size_t c = 0; c < p.size(); ++c) {
      const std::int64_t at = row * strides[0] + static_cast<std::int64_t>(c) * strides[1];
      const double in_p = p[c] * (std::log(p[c] / q[c]) - expected);
      ASSERT_NEAR(p_gradient[at], in_p, rounding * std::abs(in_p) + 1e-6);
      ASSERT_NEAR(q_gradient[at], q[c] - p[c], rounding * std::abs(q[c] - p[c]) + 1e-6);
    }
  }
}

KLDIV_ON_EACH_INSTRUCTION_SET(Layouts);

TEST_P(Layouts, ValuesAndGradients) {
  for (const Shape& shape : std::vector<Shape>{{67, 1},
                                               {67, 2},
                                               {67, 3},
                                               {64, 4},
                                               {67, 7},
                                               {33, 512},
                                               {3, 513},
                                               {41, 601},
                                               {2, 1024},
                                               {1, 33001}}) {
    const std::int64_t rows = shape[0];
    const std::int64_t classes = shape[1];
    for (const Shape& strides :
         std::vector<Shape>{{classes, 1}, {classes + 3, 1}, {1, rows}, {2 * classes, 2}}) {
      for (const DType dtype : {DType::f64, DType::f32, DType::bf16, DType::f16}) {
        SCOPED_TRACE(to_string(shape) + to_string(strides) + std::string(name_of(dtype)));
        check_layout(shape, strides, dtype);
      }
    }
  }
}

}  // namespace
}  // namespace kldiv::test
