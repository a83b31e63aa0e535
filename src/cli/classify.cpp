// `gradine classify`: the likeliest classes of each image.
#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "cli/command.h"
#include "gradine/context.h"
#include "gradine/jit.h"
#include "gradine/models/image_processor.h"
#include "gradine/models/resnet.h"
#include "io/image.h"

namespace gradine::internal {
namespace {

struct ClassifyOptions {
  std::vector<std::string> images;
  std::string model = "microsoft/resnet-50";
  int64_t top = 5;
};

std::string likeliest(const std::vector<float>& probabilities, const std::vector<std::string>& labels, int64_t count) {
  std::vector<size_t> order(labels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t id) { return probabilities[id]; });
  order.resize(std::min<size_t>(order.size(), count));
  std::string lines;
  for (const size_t id : order) lines += fmt::format("{:8.2f}%  {}\n", 100 * probabilities[id], labels[id]);
  return lines;
}

void classify(const ClassifyOptions& options) {
  // A mistyped path should not cost a download first.
  for (const std::string& path : options.images) read_image_header(Source::open(path));
  const Context inference("TRAINING", 0);
  const models::ResNet model(options.model);
  if (model.config().labels.empty()) fail<ValueError>("{}: it has no classifier", options.model);
  const models::ImageProcessor process(options.model);
  const auto predict = jit([&](const Tensor& pixels) { return model(pixels.unsqueeze(0)).softmax(); });
  for (const std::string& path : options.images) {
    const auto probabilities = predict(process(load_image(path))).to_vector<float>();
    if (std::isnan(probabilities[0])) fail<ValueError>("{}: it gives NaN for {}", options.model, path);
    print_now(path + "\n" + likeliest(probabilities, model.config().labels, options.top));
  }
}

}  // namespace

void add_classify(Command root) {
  const auto options = std::make_shared<ClassifyOptions>();
  root.add("classify", "Say what images show, with a ResNet", "gradine classify cat.jpg --top 3",
           {{"IMAGE", &options->images, "", "PNG or JPEG files"},
            {"--model", &options->model, "NAME_OR_PATH", "A ResNet on the Hugging Face hub, or its folder"},
            {"--top", &options->top, "N", "How many classes to print for each image"}},
           [options] { classify(*options); });
}

}  // namespace gradine::internal
