#include <fmt/format.h>

#include <cstdio>
#include <exception>
#include <new>

#include "commands.h"
#include "interrupt.h"
#include "kldiv/runtime.h"
#include "output.h"

namespace {

constexpr int kFailure = 2;

int fail(std::string_view message) {
  static_cast<void>(
      std::fputs(fmt::format("kldiv: {}\n", kldiv::cli::printable(message)).c_str(), stderr));
  return kFailure;
}

// In the reverse order, as CLI11 takes them. It would read the list -inf,0 or -.5,1 as an option.
std::vector<std::string> arguments(int argc, char** argv) {
  std::vector<std::string> list;
  for (int i = argc - 1; i > 0; --i) {
    const std::string_view text = argv[i];
    const bool is_list =
        text.starts_with("-inf") || text.starts_with("-Inf") || text.starts_with("-.");
    list.push_back(fmt::format("{}{}", is_list ? " " : "", text));
  }
  return list;
}

int run(int argc, char** argv) {
  CLI::App app("KL divergence, right to the last digits and at memory speed.", "kldiv");
  app.set_version_flag("--version", fmt::format("kldiv {}", kldiv::version()));
  app.require_subcommand(0, 1);
  kldiv::cli::add_kl(app);
  kldiv::cli::add_compare(app);
  kldiv::cli::add_pack(app);
  kldiv::cli::add_fit(app);
  kldiv::cli::add_drift(app);
  kldiv::cli::add_mi(app);
  kldiv::cli::add_train(app);
  kldiv::cli::add_predict(app);
  try {
    app.parse(arguments(argc, argv));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const kldiv::cli::LimitPassed& passed) {
    static_cast<void>(std::fflush(stdout));
    fail(passed.what());
    return 1;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    return fail(fmt::format("{}. See kldiv {}--help.", error.what(),
                            chosen.empty() ? "" : chosen.front()->get_name() + " "));
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kFailure;
  }
  return std::fflush(stdout) == 0 ? 0 : fail("the output could not be written.");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const kldiv::cli::Interrupted& interrupted) {
    static_cast<void>(std::signal(interrupted.signal, SIG_DFL));
    return std::raise(interrupted.signal);
  } catch (const std::bad_alloc&) {
    return fail("out of memory.");
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}
