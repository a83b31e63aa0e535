#include "gradine/hub.h"

#include "bindings/define.h"
#include "io/mnist.h"

namespace gradine::bindings {
namespace {

using HeaderList = std::vector<std::pair<std::string, std::string>>;

std::string fetch_url(const std::string& url, const std::string& name, const std::string& subdir, bool gunzip,
                      bool allow_caching, const HeaderList& headers, const std::string& sha256) {
  return fetch(url, {name, subdir, gunzip, allow_caching, {headers.begin(), headers.end()}, sha256});
}

std::vector<Tensor> read_mnist(const std::string& folder, const std::string& device) {
  const internal::Mnist data = internal::read_mnist(folder);
  std::vector<Tensor> tensors;
  for (const internal::LabeledImages* set : {&data.train, &data.test}) {
    tensors.push_back(Tensor::from(set->pixels, {set->count(), 1, set->height, set->width}, device));
    tensors.push_back(Tensor::from(set->labels, {set->count()}, device));
  }
  return tensors;
}

}  // namespace

void bind_hub(nb::module_& module) {
  define(module, "model_file", model_file, Gil::kRelease);
  define(module, "fetch", fetch_url, Gil::kRelease);
  define(module, "read_mnist", read_mnist, Gil::kRelease);
}

}  // namespace gradine::bindings
