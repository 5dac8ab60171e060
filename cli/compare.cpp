// kldiv compare: how far each candidate's saved outputs are from the reference's.
#include "kldiv/compare.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <memory>

#include "commands.h"
#include "output.h"

namespace kldiv::cli {
namespace {

struct CommandOptions : CommonOptions {
  std::string reference;
  std::vector<std::string> candidates;
  std::string kind = "auto";
  CompareOptions compare;
};

Json to_json(const Reading& reading) {
  return {{"name", reading.name},
          {"tensor", reading.tensor.empty() ? Json() : Json(reading.tensor)},
          {"dtype", reading.dtype},
          {"shape", reading.shape},
          {"kind", name_of(reading.kind)},
          {"kind_reason", reading.reason}};
}

Json to_json(const Summary& summary) {
  return {{"mean", json_number(summary.mean)}, {"stderr", json_number(summary.standard_error)},
          {"min", json_number(summary.min)},   {"median", json_number(summary.median)},
          {"p90", json_number(summary.p90)},   {"p95", json_number(summary.p95)},
          {"p99", json_number(summary.p99)},   {"p999", json_number(summary.p999)},
          {"max", json_number(summary.max)},   {"infinite_rows", summary.infinite_rows}};
}

Json to_json(const CandidateReport& candidate) {
  Json json = to_json(candidate.reading);
  json["kl"] = to_json(candidate.kl);
  json["reverse_kl"] = to_json(candidate.reverse_kl);
  json["top1_agreement"] = candidate.top1_agreement;
  json["worst_rows"] = Json::array();
  for (const WorstRow& row : candidate.worst_rows) {
    json["worst_rows"].push_back(
        {{"row", row.row},
         {"position", row.position},
         {"kl", json_number(row.kl)},
         {"reference_top", row.reference_top},
         {"candidate_top", row.candidate_top},
         {"impossible_class", row.impossible_class ? Json(*row.impossible_class) : Json()}});
  }
  return json;
}

Json to_json(const CompareReport& report, const CommandOptions& options) {
  Json json{{"rows", report.rows},
            {"classes", report.classes},
            {"unit", options.unit()},
            {"temperature", options.compare.temperature},
            {"reference", to_json(report.reference)}};
  for (const CandidateReport& candidate : report.candidates) {
    json["candidates"].push_back(to_json(candidate));
  }
  return json;
}

void print_reading(std::string_view role, const Reading& reading) {
  fmt::print("{} {}\n  {} {}, read as {} ({})\n", role, printable(reading.name), reading.dtype,
             to_string(reading.shape), name_of(reading.kind), reading.reason);
}

std::string mean_text(const Summary& summary, std::int64_t rows, std::string_view unit) {
  if (summary.infinite_rows > 0) {
    return fmt::format("inf {}, in {} of {} rows", unit, summary.infinite_rows, rows);
  }
  if (std::isnan(summary.standard_error)) return fmt::format("{} {}", number(summary.mean), unit);
  return fmt::format("{} ± {:.2g} {}", number(summary.mean), summary.standard_error, unit);
}

void print_worst_rows(const std::vector<WorstRow>& rows) {
  if (rows.empty()) return;
  std::vector<std::vector<std::string>> table{
      {"Worst rows", "KL", "Top class: reference, candidate"}};
  for (const WorstRow& row : rows) {
    const std::string cause =
        row.impossible_class
            ? fmt::format("; the candidate rules out class {}", *row.impossible_class)
            : "";
    table.push_back({row.position.size() > 1 ? fmt::format("[{}]", fmt::join(row.position, ", "))
                                             : std::to_string(row.row),
                     number(row.kl),
                     fmt::format("{}, {}{}", row.reference_top, row.candidate_top, cause)});
  }
  fmt::print("\n");
  print_table(table, "  ");
}

void print_report(const CompareReport& report, const CommandOptions& options) {
  const std::string_view unit = options.unit();
  if (options.compare.temperature != 1) {
    fmt::print("Temperature {}, on the files that hold logits\n\n", options.compare.temperature);
  }
  print_reading("Reference", report.reference);
  for (const CandidateReport& candidate : report.candidates) {
    const Summary& kl = candidate.kl;
    fmt::print("\n");
    print_reading("Candidate", candidate.reading);
    fmt::print("\n");
    print_table({{"Mean KL", mean_text(kl, report.rows, unit)},
                 {"Median", number(kl.median)},
                 {"90%", number(kl.p90)},
                 {"95%", number(kl.p95)},
                 {"99%", number(kl.p99)},
                 {"99.9%", number(kl.p999)},
                 {"Maximum", number(kl.max)},
                 {"Mean reverse KL", mean_text(candidate.reverse_kl, report.rows, unit)},
                 {"Top-1 agreement", number(100 * candidate.top1_agreement) + "%"}},
                "  ");
    print_worst_rows(candidate.worst_rows);
  }
}

CompareReport compare_with_progress(const CommandOptions& options) {
  const auto kinds = parse_kinds(options.kind, options.candidates.size() + 1);
  std::vector<Source> candidates;
  for (const std::string& name : options.candidates) {
    candidates.push_back({name, kinds[candidates.size() + 1]});
  }
  Progress progress("Comparing");
  CompareOptions settings = options.compare;
  settings.base = options.base();
  settings.progress = [&progress](double fraction) { progress.update(fraction); };
  return compare({options.reference, kinds[0]}, candidates, settings);
}

}  // namespace

void add_compare(CLI::App& app) {
  const auto options = std::make_shared<CommandOptions>();
  CLI::App& command =
      *app.add_subcommand("compare", "KL(reference‖candidate) over saved model outputs");
  command
      .add_option(
          "REFERENCE", options->reference,
          "A .npy or .safetensors file with classes on its last axis; FILE:TENSOR picks a tensor")
      ->required();
  command.add_option("CANDIDATE", options->candidates, "Files with the same rows and classes")
      ->required();
  command
      .add_option("--kind", options->kind,
                  "probs, counts, logits or auto (the default); or the reference's,the candidates'")
      ->type_name("KIND");
  command.add_option("--temperature", options->compare.temperature, "Divides the logits");
  command.add_option("--worst", options->compare.worst_rows, "List this many worst rows (5)")
      ->check(CLI::Range(0, 1'000'000))
      ->type_name("N");
  command
      .add_option_function<std::string>(
          "--per-row", [options](const std::string& path) { options->compare.per_row = path; },
          "Save each row's KL")
      ->type_name("FILE.npy");
  add_bits_option(command, *options);
  add_common_options(command, *options);
  command.callback([options] {
    const CompareReport report = compare_with_progress(*options);
    options->json ? print_json(to_json(report, *options)) : print_report(report, *options);
  });
}

}  // namespace kldiv::cli
