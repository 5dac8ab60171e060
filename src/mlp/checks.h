// The rules that the classifier's arguments must keep. Each function throws Error.
#pragma once

#include <string_view>

#include "kldiv/mlp.h"

namespace kldiv::mlp {

// Floats of rows × `columns`.
void check_matrix(const View& view, std::string_view name, std::int64_t columns);

// Each layer has outputs, and takes those of the one before.
template <class T>
void check_layers(const Layers<T>& layers);

void check_model(const Model& model);
void check_target(const Input& target, std::int64_t rows, std::int64_t classes);
void check_training(const Dataset& data, const TrainOptions& options);

}  // namespace kldiv::mlp
