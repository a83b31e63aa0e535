// The `gradine` command. It exits with 0 on success, 1 on a failure, and 2 if the command line is wrong.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <new>
#include <string>

#include "cli/train_mnist.h"
#include "io/mnist.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

constexpr const char* kFashionMnist = "/usr/share/datasets/fashion-mnist";

void run_train_mnist(const std::string& directory, const TrainOptions& options) {
  if (directory == kFashionMnist && access(kFashionMnist, F_OK) != 0) {
    fail("{}: no such directory. Install the package dataset-fashion-mnist, or give IDX files with --data DIR",
         directory);
  }
  const double accuracy = train_mnist(read_mnist(directory), options);
  if (std::printf("test accuracy: %.2f%%\n", 100 * accuracy) < 0 || std::fflush(stdout) != 0) {
    fail("cannot write to stdout");
  }
}

int run(int argc, char** argv) {
  CLI::App app("Lazy tensors, autograd and a fusing compiler.", "gradine");
  app.set_version_flag("--version", "gradine " GRADINE_VERSION);
  app.footer("Example:\n  gradine train mnist --epochs 1");

  CLI::App* train = app.add_subcommand("train", "Train a model");
  CLI::App* mnist = train->add_subcommand("mnist", "Train a convolutional net on Fashion-MNIST, and test it");
  std::string directory = kFashionMnist;
  TrainOptions options;
  const auto add_count = [&](const char* name, auto& count, const char* description) {
    return mnist->add_option(name, count, description)
        ->type_name("N")
        ->check(CLI::Range(1, 100'000'000).description(""));
  };
  mnist->add_option("--data", directory, "A folder of IDX files, named as MNIST's are, gzipped or not")
      ->type_name("DIR")
      ->capture_default_str();
  add_count("--epochs", options.epochs, "Passes over the training images")->capture_default_str();
  add_count("--batch", options.batch, "Images in each step")->capture_default_str();
  add_count("--steps", options.steps, "Stop after this many steps");
  mnist->add_option("--seed", options.seed, "For the initial weights and the shuffling")
      ->type_name("N")
      ->capture_default_str();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!mnist->parsed()) {
    std::fputs(app.help().c_str(), stderr);
    return 2;
  }
  run_train_mnist(directory, options);
  return 0;
}

}  // namespace
}  // namespace gradine::internal

int main(int argc, char** argv) {
  try {
    return gradine::internal::run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("gradine: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gradine: %s\n", error.what());
  }
  return 1;
}
