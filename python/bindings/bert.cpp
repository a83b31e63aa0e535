// BERT. The Python model owns its tensors as plain attributes, and lends them to a C++ one for each call.
#include "gradine/models/bert.h"

#include "bindings/define.h"

namespace gradine::bindings {
namespace {

using models::Bert;
using models::BertConfig;
using OptionalTensor = std::optional<Tensor>;

/// In the order of the Python class's.
auto fields_of(BertConfig& config) {
  return std::tie(config.vocab_size, config.hidden_size, config.num_hidden_layers, config.num_attention_heads,
                  config.intermediate_size, config.max_position_embeddings, config.type_vocab_size, config.hidden_act,
                  config.layer_norm_eps, config.hidden_dropout_prob, config.attention_probs_dropout_prob);
}

BertConfig parse_config(nb::handle value) {
  BertConfig config;
  std::apply([&](auto&... fields) { parse_fields(value, fields...); }, fields_of(config));
  return config;
}

/// From (configuration, weights, dtype).
Bert borrow(nb::handle parts) {
  const nb::tuple items = items_of(parts, 3);
  Bert model(parse_config(items[0]), from_python<nn::State>(items[1]));
  model.dtype = from_python<DType>(items[2]);
  return model;
}

nb::object load(const std::string& name) {
  const Bert model = run(Gil::kRelease, [&] { return Bert(name); });
  BertConfig config = model.config();
  return nb::make_tuple(to_python(fields_of(config)), to_python(model.state()));
}

}  // namespace

void bind_bert(nb::module_& module) {
  define(module, "load", load);
  define(module, "random_weights", [](nb::handle config) { return Bert(parse_config(config)).state(); });
  define(module, "encode",
         [](const Tensor& ids, const OptionalTensor& mask, const OptionalTensor& types, nb::handle model) {
           return borrow(model)(ids, mask, types);
         });
  define(module, "pool", [](const Tensor& hidden, nb::handle model) { return borrow(model).pool(hidden); });
  define(module, "token_logits", [](const Tensor& hidden, const OptionalTensor& positions, nb::handle model) {
    return borrow(model).token_logits(hidden, positions);
  });
  define(module, "next_sentence_logits",
         [](const Tensor& hidden, nb::handle model) { return borrow(model).next_sentence_logits(hidden); });
}

}  // namespace gradine::bindings
