// Says what an image shows, with ResNet-50.
//
//     classify IMAGE
#include <gradine/image.h>
#include <gradine/models/image_processor.h>
#include <gradine/models/resnet.h>

#include <cstdio>
#include <stdexcept>

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("Usage: classify IMAGE");
  const std::string name = "microsoft/resnet-50";
  const gradine::models::ResNet model(name);
  const gradine::models::ImageProcessor process(name);

  const gradine::Tensor pixels = process(gradine::load_image(argv[1])).unsqueeze(0);
  const auto [chances, classes] = model(pixels)[0].softmax().realize().topk(5);
  const std::vector<float> percents = (chances * 100).to_vector<float>();
  const std::vector<int> indices = classes.to_vector<int>();
  for (size_t rank = 0; rank < indices.size(); ++rank)
    std::printf("%.2f%%  %s\n", percents[rank], model.config().labels[indices[rank]].c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
