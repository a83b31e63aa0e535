#include "cli/command.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "cli/stop_signals.h"
#include "gradine/context.h"
#include "gradine/device.h"
#include "support/fail_file.h"
#include "support/interrupt.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

CLI::Validator within(double least, double most) {
  const auto check = [=](const std::string& text) {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    const bool fits = !text.empty() && *end == 0 && value >= least && value <= most;
    return fits ? std::string() : fmt::format("{} is not a number from {} to {}", text, least, most);
  };
  return {check, ""};
}

CLI::Validator formed_as(const Option& option) {
  const auto check = [form = option.placeholder, is_well_formed = option.is_well_formed](const std::string& text) {
    return is_well_formed(text) ? std::string() : fmt::format("{} does not have the form {}", text, form);
  };
  return {check, ""};
}

/// CLI11 would take them to mean octal.
std::string without_leading_zeros(std::string text) {
  while (text.size() > 1 && text[0] == '0') text.erase(0, 1);
  return text;
}

/// CLI11 would wrap a negative number round, and clamp one that is too large.
std::string check_unsigned(const std::string& text) {
  const bool fits = whole_number<uint64_t>(text).has_value();
  return fits ? std::string() : fmt::format("{} is not a whole number from 0 to {}", text, UINT64_MAX);
}

template <class Value>
void add_option(CLI::App& app, const Option& option, Value& into) {
  CLI::Option* added = app.add_option(option.name, into, option.description)->type_name(option.placeholder);
  if (option.required || !option.name.starts_with("-")) {
    added->required();
  } else if constexpr (std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>) {
    added->capture_default_str();
  }
  if constexpr (std::is_integral_v<Value> || std::is_same_v<Value, std::optional<int64_t>>)
    added->transform(without_leading_zeros);
  if (option.is_well_formed != nullptr) added->check(formed_as(option))->allow_extra_args(false);
  if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
  if constexpr (std::is_signed_v<Value> || std::is_same_v<Value, std::optional<int64_t>>)
    added->check(within(option.least, option.most));
  if constexpr (std::is_same_v<Value, uint64_t>) added->check(check_unsigned);
}

void add_option(CLI::App& app, const Option& option, bool& into) {
  app.add_flag(option.name, into, option.description);
}

/// The innermost subcommand that the arguments name.
const CLI::App& reached(const CLI::App& app) {
  const CLI::App* command = &app;
  while (!command->get_subcommands().empty()) command = command->get_subcommands()[0];
  return *command;
}

int refuse(const CLI::App& app, std::string_view cause) {
  std::string words;
  for (const CLI::App* command = &reached(app); command != nullptr; command = command->get_parent())
    words.insert(0, command->get_name() + " ");
  fmt::print(stderr, "gradine: {}\nSee `{}--help`.\n", cause, words);
  return 2;
}

std::string cause_of(const CLI::ExtrasError& error, const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::App* offered : command.get_subcommands({})) names.push_back(offered->get_name());
  const std::vector<std::string> extras = command.remaining();
  if (names.empty() || extras.empty() || extras[0].starts_with("-")) return error.what();
  return fmt::format("there is no subcommand '{}': the subcommands are {}", extras[0], fmt::join(names, ", "));
}

/// With VIZ, Ctrl-C still leaves the page.
void perform(const std::function<void()>& action) {
  if (settings().viz != 0) interrupt_on_stop_signals();
  try {
    action();
    check_interrupt();
  } catch (const Stopped&) {
    die_of(stop_signal());
  }
}

}  // namespace

int Command::run(int argc, char** argv, const std::function<void(Command)>& describe) {
  CLI::App app("Lazy tensors, autograd and a fusing compiler.", "gradine");
  app.set_version_flag("--version", "gradine " GRADINE_VERSION);
  app.footer("Example:\n  gradine train mnist --epochs 1");
  app.require_subcommand(0, 1);
  std::function<void()> chosen;
  describe({&app, &chosen});
  try {
    app.parse(argc, argv);
    if (chosen) perform(chosen);
  } catch (const CLI::CallForHelp&) {
    print_now(app.help());
    return 0;
  } catch (const CLI::CallForVersion& version) {
    print_now(fmt::format("{}\n", version.what()));
    return 0;
  } catch (const CLI::ExtrasError& error) {
    return refuse(app, cause_of(error, reached(app)));
  } catch (const CLI::ParseError& error) {
    return refuse(app, error.what());
  } catch (const UsageError& error) {
    return refuse(app, error.what());
  }
  if (chosen) return 0;
  std::fputs(app.help().c_str(), stderr);
  return 2;
}

Command Command::group(const std::string& name, const std::string& description) const {
  return {app_->add_subcommand(name, description), chosen_};
}

void Command::add(const std::string& name, const std::string& description, const std::string& example,
                  const std::vector<Option>& options, std::function<void()> action) const {
  CLI::App* command = app_->add_subcommand(name, description);
  command->footer("Example:\n  " + example);
  for (const Option& option : options)
    std::visit([&](auto* into) { add_option(*command, option, *into); }, option.into);
  command->callback([chosen = chosen_, action = std::move(action)] { *chosen = action; });
}

void print_now(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) {  // the parent or a driver has had the signal ignored
    std::signal(SIGPIPE, SIG_DFL);
    std::raise(SIGPIPE);
  }
  fail_file("stdout", "write it");
}

bool device_holds_data() { return !default_device().starts_with("NULL"); }

}  // namespace gradine::internal
