#include <kldiv/compare.h>
#include <kldiv/divergence.h>

#include <iostream>

int main() {
  const std::vector p{0.5, 0.5};
  const std::vector q{0.8, 0.2};
  std::cout << kldiv::kl(kldiv::probs(p), kldiv::probs(q))[0] << '\n';  // 0.223144

  // Two rows of three logits, with the gradient in the student's.
  const std::vector<float> teacher{2, 1, 0, 0, 1, 2};
  const std::vector<float> student{1, 1, 1, 0, 1, 3};
  std::vector<float> gradient(6);
  const std::vector<double> losses =
      kldiv::kl(kldiv::logits({teacher.data(), {2, 3}}), kldiv::logits({student.data(), {2, 3}}),
                {.temperature = 2}, {.q = kldiv::MutableView(gradient.data(), {2, 3})});
  std::cout << losses[0] << ' ' << gradient[0] << '\n';

  const kldiv::CompareReport report =
      kldiv::compare({"examples/data/gpt2.npy"}, {{"examples/data/distilgpt2.npy"}});
  std::cout << report.candidates[0].kl.mean << '\n';  // 0.482624
}
