#include "gradine/models/image_processor.h"

#include <algorithm>

#include "gradine/hub.h"
#include "io/display.h"
#include "models/layout.h"
#include "models/resample.h"
#include "support/fail.h"

namespace gradine::models {
namespace {

using namespace internal;

constexpr int64_t kLongestSide = 8192;
/// From this size on, ConvNeXt's processor stretches an image to a square and crops nothing.
constexpr int64_t kStretchedSide = 384;

/// Newer models that have a tokeniser too keep the settings inside another file.
std::pair<std::string, Json> read_settings(const std::string& model) {
  const std::string own = "preprocessor_config.json", shared = "processor_config.json";
  if (const std::optional<std::string> path = model_file(model, own)) return {own, Json::read(*path)};
  if (const std::optional<std::string> path = model_file(model, shared)) {
    const Json all = Json::read(*path);
    if (const Json* settings = all.find("image_processor")) return {shared, *settings};
  }
  fail<ValueError>("{}: it has no {}", model, own);
}

int64_t side(const Json& value, std::string_view setting) {
  return checked_size(setting, value.as<int64_t>(setting), kLongestSide);
}

/// From a height and a width, or a square's side.
std::pair<int64_t, int64_t> rectangle(const Json& value, std::string_view setting) {
  if (value.is<int64_t>()) return {side(value, setting), side(value, setting)};
  return {side(value.at("height"), setting), side(value.at("width"), setting)};
}

std::vector<double> for_each_channel(const Json& settings, std::string_view key) {
  const Json& given = settings.at(key);
  if (!given.is<Json::Array>()) return std::vector<double>(3, given.as<double>(key));
  std::vector<double> values;
  for (const Json& value : given.as<Json::Array>()) values.push_back(value.as<double>(key));
  if (values.size() != 3) fail<ValueError>("{} must have 3 values, not {}", key, values.size());
  return values;
}

}  // namespace

ImageProcessor::ImageProcessor(const std::string& model) {
  const std::pair<std::string, Json> found = read_settings(model);
  const Json& settings = found.second;
  reading(model, found.first, [&] {
    const auto type = settings.get("image_processor_type", settings.get<std::string>("feature_extractor_type", ""));
    const auto is = [&](const std::string& family) {
      return type.starts_with(family + "ImageProcessor") || type == family + "FeatureExtractor";
    };
    if (!is("ConvNext") && !is("CLIP") && !is("ViT"))
      fail<ValueError>("its processor is {}, and only those of ConvNext, CLIP and ViT are supported", quoted(type));

    if (settings.get("do_resize", true)) {
      resample_ = settings.get<int64_t>("resample");
      if (resample_ < 1 || resample_ > 3)
        fail<ValueError>("resample is {}, and must be 1 (Lanczos), 2 (bilinear) or 3 (bicubic)", resample_);
      const Json& size = settings.at("size");
      if (size.find("longest_edge") != nullptr) fail<ValueError>("a size with a longest_edge is not supported");
      const Json* edge = size.is<int64_t>() && !is("ViT") ? &size : size.find("shortest_edge");
      if (edge == nullptr || (is("ConvNext") && side(*edge, "size") >= kStretchedSide)) {
        size_ = rectangle(edge != nullptr ? *edge : size, "size");
      } else if (is("ConvNext")) {
        const double kept = settings.get("crop_pct", 0.875);
        if (kept < 0.1 || kept > 1) fail<ValueError>("crop_pct must be from 0.1 to 1, not {}", kept);
        crop_ = rectangle(*edge, "size");
        shortest_edge_ = static_cast<int64_t>(static_cast<double>(crop_->first) / kept);
      } else {
        shortest_edge_ = side(*edge, "size");
      }
    }
    if (settings.get("do_center_crop", is("CLIP")) && !crop_) crop_ = rectangle(settings.at("crop_size"), "crop_size");
    if (settings.get("do_rescale", true)) rescale_ = settings.get("rescale_factor", 1.0 / 255);
    if (settings.get("do_normalize", true)) {
      mean_ = for_each_channel(settings, "image_mean");
      std_ = for_each_channel(settings, "image_std");
      if (std::ranges::count(std_, 0) > 0) fail<ValueError>("image_std must not be 0");
    }
  });
}

ImageProcessor::Size ImageProcessor::resized(const Size& size) const {
  if (!shortest_edge_) return size_.value_or(size);
  const int64_t shortest = std::min(size.first, size.second);
  return {size.first * *shortest_edge_ / shortest, size.second * *shortest_edge_ / shortest};
}

Tensor ImageProcessor::operator()(const Tensor& image) const {
  if (image.dtype() != DType::kUInt8)
    fail<TypeError>("ImageProcessor: needs an image of uint8, not {}", name(image.dtype()));
  if (image.ndim() != 3 || image.numel().current() == 0 || image.size(2).current() > 4) {
    fail<ValueError>("ImageProcessor: needs the shape (height, width, 1 to 4 channels), not {}",
                     to_string(image.shape()));
  }
  const Size from{image.size(0).current(), image.size(1).current()}, to = resized(from);
  const auto [height, width] = crop_.value_or(to);
  if (height > to.first || width > to.second)
    fail<ValueError>("ImageProcessor: cannot crop {} x {} pixels from {} x {}", width, height, to.second, to.first);
  const int64_t channels = image.size(2).current();
  const std::vector<uint8_t> pixels = resample(image.to_vector<uint8_t>(), channels, {from.first, to.first, height},
                                               {from.second, to.second, width}, static_cast<Filter>(resample_));
  std::vector<float> planes;
  planes.reserve(3 * height * width);
  for (size_t colour = 0; colour < 3; ++colour) {
    for (size_t at = channels < 3 ? 0 : colour; at < pixels.size(); at += channels)
      planes.push_back(static_cast<float>((pixels[at] * rescale_ - mean_[colour]) / std_[colour]));
  }
  return Tensor::from(planes, {3, height, width});
}

}  // namespace gradine::models
