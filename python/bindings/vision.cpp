// Images and the models that take them. A Python model passes its configuration and its tensors to each call.
#include "bindings/define.h"
#include "gradine/image.h"
#include "gradine/models/clip.h"
#include "gradine/models/image_processor.h"
#include "gradine/models/resnet.h"

namespace gradine::bindings {
namespace {

using namespace models;

// A configuration is a flat tuple of these.
auto fields_of(ResNetConfig& config) {
  return std::tie(config.num_channels, config.embedding_size, config.hidden_sizes, config.depths, config.layer_type,
                  config.downsample_in_first_stage, config.downsample_in_bottleneck, config.labels);
}

auto fields_of(ClipConfig::Tower& tower) {
  return std::tie(tower.hidden_size, tower.intermediate_size, tower.num_attention_heads, tower.num_hidden_layers,
                  tower.hidden_act, tower.layer_norm_eps);
}

auto fields_of(ClipConfig& config) {
  return std::tuple_cat(std::tie(config.projection_dim, config.vocab_size, config.max_position_embeddings,
                                 config.eos_token_id, config.num_channels, config.image_size, config.patch_size),
                        fields_of(config.text), fields_of(config.vision));
}

template <class Model>
auto config_for(nb::handle fields) {
  std::decay_t<decltype(std::declval<Model>().config())> config;
  std::apply([&](auto&... into) { parse_fields(fields, into...); }, fields_of(config));
  return config;
}

/// From (configuration, weights).
template <class Model>
Model from_parts(nb::handle parts) {
  const nb::tuple items = items_of(parts, 2);
  return {config_for<Model>(items[0]), from_python<nn::State>(items[1])};
}

template <class Model>
nb::object to_parts(const Model& model) {
  auto config = model.config();
  return nb::make_tuple(to_python(fields_of(config)), to_python(model.state()));
}

template <class Model>
nb::object load(const std::string& name) {
  return to_parts(run(Gil::kRelease, [&] { return Model(name); }));
}

template <class Model, Tensor (Model::*kMethod)(const Tensor&) const>
Tensor call(const Tensor& input, nb::handle parts) {
  return (from_parts<Model>(parts).*kMethod)(input);
}

Tensor decode_image(const Tensor& bytes, const std::optional<int>& channels, DType dtype) {
  return load_image(bytes, {channels, dtype});
}

nb::object load_processor(const std::string& name) {
  const ImageProcessor process = run(Gil::kRelease, [&] { return ImageProcessor(name); });
  return nb::cpp_function([process](nb::handle given) {
    const auto image = from_python<Tensor>(given);
    return to_python(run(Gil::kRelease, [&] { return process(image); }));
  });
}

}  // namespace

void bind_vision(nb::module_& module) {
  define(module, "load_image", decode_image, Gil::kRelease);
  define(module, "ImageProcessor", load_processor);

  define(module, "load_resnet", load<ResNet>);
  define(module, "ResNet", [](nb::handle fields) { return to_parts(ResNet(config_for<ResNet>(fields))); });
  define(module, "with_labels", [](const std::vector<std::string>& labels, nb::handle parts) {
    return to_parts(from_parts<ResNet>(parts).with_labels(labels));
  });
  define(module, "resnet", call<ResNet, &ResNet::operator()>);
  define(module, "features", call<ResNet, &ResNet::features>);

  define(module, "load_clip", load<Clip>);
  define(module, "encode_text", call<Clip, &Clip::encode_text>);
  define(module, "encode_image", call<Clip, &Clip::encode_image>);
  define(module, "clip", [](const Tensor& ids, const Tensor& pixels, nb::handle parts) {
    return from_parts<Clip>(parts)(ids, pixels);
  });
}

}  // namespace gradine::bindings
