#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kldiv/mlp.h"

namespace kldiv::mlp {

// The loss of a batch, from a data set's targets and teacher.
class Objective {
 public:
  Objective(const Dataset& data, const Distillation& distillation);

  // The mean loss of the given rows, from their f32 logits, and perhaps its gradient in them.
  double operator()(std::span<const std::int64_t> rows, const View& logits,
                    const std::optional<MutableView>& gradient);

  // For each row, the target's likeliest class, or the teacher's where there is no target.
  [[nodiscard]] const std::vector<std::int64_t>& top_classes() const { return top_classes_; }

 private:
  double target_loss(std::span<const std::int64_t> rows, const View& logits,
                     const std::optional<MutableView>& gradient);
  double teacher_loss(std::span<const std::int64_t> rows, const View& logits,
                      const std::optional<MutableView>& gradient);
  View gathered(const std::vector<float>& matrix, std::span<const std::int64_t> rows);
  double total(Measure measure, const Input& p, const Input& q, double temperature,
               const Gradients& gradients);

  std::int64_t classes_;
  Distillation distillation_;
  double target_weight_ = 0;
  std::vector<std::int64_t> labels_;  // Empty if the target is soft
  std::vector<float> soft_labels_;
  std::vector<float> teacher_;
  std::vector<std::int64_t> top_classes_;

  std::vector<std::int64_t> batch_labels_;
  std::vector<float> batch_rows_;
  std::vector<float> second_gradient_;
  std::vector<double> weights_;
  std::vector<double> values_;
};

}  // namespace kldiv::mlp
