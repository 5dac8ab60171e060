#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <numbers>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kldiv/divergence.h"

namespace kldiv::cli {

// Thrown, once the report is printed, when a limit that the user set is passed. The status is 1.
class LimitPassed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// What every subcommand takes.
struct CommonOptions {
  [[nodiscard]] double base() const { return bits ? 2 : std::numbers::e; }
  [[nodiscard]] std::string_view unit() const { return bits ? "bits" : "nats"; }

  bool json = false;
  bool bits = false;
};

void add_common_options(CLI::App& command, CommonOptions& options);
void add_bits_option(CLI::App& command, CommonOptions& options);

// An option whose value is a list with commas.
CLI::Option* add_list(CLI::App& command, const std::string& name, std::vector<std::string>& items,
                      const std::string& help);

// Throws unless each output that is not empty can be written, and is neither an input nor another.
void check_outputs(const std::vector<std::string>& outputs,
                   const std::vector<std::filesystem::path>& inputs);

// The kind of each of `count` inputs, from --kind: one for all, the first's and the others', or one
// each. "auto" gives none.
std::vector<std::optional<Kind>> parse_kinds(const std::string& text, std::size_t count);

void add_compare(CLI::App& app);
void add_drift(CLI::App& app);
void add_fit(CLI::App& app);
void add_kl(CLI::App& app);
void add_mi(CLI::App& app);
void add_pack(CLI::App& app);
void add_predict(CLI::App& app);
void add_train(CLI::App& app);

}  // namespace kldiv::cli
