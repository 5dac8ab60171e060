#include <fmt/format.h>

#include <set>
#include <sstream>

#include "commands.h"
#include "kldiv/files.h"
#include "kldiv/runtime.h"

namespace kldiv::cli {

void add_common_options(CLI::App& command, CommonOptions& options) {
  command.add_flag("--json", options.json, "Print JSON");
  command.add_option_function<int>("--threads", set_num_threads, "Use at most this many threads")
      ->type_name("N");
}

void add_bits_option(CLI::App& command, CommonOptions& options) {
  command.add_flag("--bits", options.bits, "Give bits, not nats");
}

CLI::Option* add_list(CLI::App& command, const std::string& name, std::vector<std::string>& items,
                      const std::string& help) {
  return command.add_option(name, items, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A,B");
}

void check_outputs(const std::vector<std::string>& outputs,
                   const std::vector<std::filesystem::path>& inputs) {
  std::set<std::filesystem::path> places;
  for (const std::string& output : outputs) {
    if (output.empty()) continue;
    check_output(output, inputs);
    if (!places.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(output)))
             .second) {
      throw Error(fmt::format("{}: is named for two outputs.", output));
    }
  }
}

std::vector<std::optional<Kind>> parse_kinds(const std::string& text, std::size_t count) {
  std::vector<std::optional<Kind>> kinds;
  std::istringstream names(text);
  for (std::string name; std::getline(names, name, ',');) {
    if (name != "probs" && name != "counts" && name != "logits" && name != "auto") {
      throw Error(fmt::format("--kind must be probs, counts, logits or auto, but is {:?}.", name));
    }
    kinds.push_back(name == "auto" ? std::nullopt : std::optional(parse_kind(name)));
  }
  if (kinds.empty() || (kinds.size() > 2 && kinds.size() != count)) {
    throw Error(fmt::format("--kind names {} kinds for {} inputs.", kinds.size(), count));
  }
  kinds.resize(count, std::optional(kinds.back()));
  return kinds;
}

}  // namespace kldiv::cli
