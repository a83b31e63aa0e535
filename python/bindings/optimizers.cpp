// Optimisers and what goes with them. A Python optimiser keeps its state in plain attributes, which are copied to its
// C++ counterpart before each use.
#include <nanobind/stl/shared_ptr.h>

#include "bindings/caller.h"
#include "bindings/define.h"
#include "gradine/optim.h"
#include "support/fail.h"

namespace gradine::bindings {
namespace {

using namespace optim;
using Tensors = std::vector<Tensor>;

/// Behind a direct subclass of the Python `Optimizer`, which does its own stepping.
class CustomOptimizer : public Optimizer {
 public:
  CustomOptimizer(const Tensors& tensors, double lr) : Optimizer(tensors, lr) {}

 private:
  Tensor updated(size_t, const Tensor&, const Tensor&, const Tensor&) override {
    internal::fail("Optimizer: a subclass must define schedule_step");
  }
};

template <class Visit>
void for_each_attribute(Optimizer& optimizer, const Visit& visit) {
  visit("params", optimizer.params);
  visit("buffers", optimizer.buffers);
  visit("lr", optimizer.lr);
  if (auto* lars = dynamic_cast<LARS*>(&optimizer)) {
    visit("momentum", lars->options.momentum);
    visit("wd", lars->options.weight_decay);
    visit("ns_steps", lars->options.ns_steps);
    visit("ns_coefficients", lars->options.ns_coefficients);
    visit("nesterov", lars->options.nesterov);
    visit("classic", lars->options.classic);
    visit("pre_wd", lars->options.pre_wd);
    visit("tcoef", lars->options.tcoef);
    visit("b", lars->b);
  } else if (auto* lamb = dynamic_cast<LAMB*>(&optimizer)) {
    visit("b1", lamb->options.b1);
    visit("b2", lamb->options.b2);
    visit("eps", lamb->options.eps);
    visit("wd", lamb->options.weight_decay);
    visit("adam", lamb->options.adam);
    visit("b1_t", lamb->b1_t);
    visit("b2_t", lamb->b2_t);
    visit("m", lamb->m);
    visit("v", lamb->v);
  }
}

nb::dict attributes(Optimizer& optimizer) {
  nb::dict values;
  for_each_attribute(optimizer, [&](const char* name, const auto& field) { values[name] = to_python(field); });
  return values;
}

void check_one_for_each_parameter(const Optimizer& optimizer, const char* name, const Tensors& state) {
  if (state.size() != optimizer.params.size()) {
    internal::fail<ValueError>("optimizer: `{}` needs a tensor for each of the {} parameters, but has {}", name,
                               optimizer.params.size(), state.size());
  }
}

void read_attributes(Optimizer& optimizer, nb::handle owner) {
  for_each_attribute(optimizer, [&]<class Field>(const char* name, Field& field) {
    field = from_python<Field>(nb::getattr(owner, name));
  });
  if (const auto* lars = dynamic_cast<LARS*>(&optimizer)) {
    if (lars->options.momentum != 0 || !lars->b.empty()) check_one_for_each_parameter(optimizer, "b", lars->b);
  } else if (const auto* lamb = dynamic_cast<LAMB*>(&optimizer)) {
    check_one_for_each_parameter(optimizer, "m", lamb->m);
    check_one_for_each_parameter(optimizer, "v", lamb->v);
  }
}

template <class Kind, class... Arguments>
nb::object make(const Arguments&... arguments) {
  return nb::cast(std::shared_ptr<Optimizer>(std::make_shared<Kind>(arguments...)));
}

void bind_constructors(nb::module_& module) {
  define(module, "custom_optimizer", make<CustomOptimizer, Tensors, double>);
  define(module, "OptimizerGroup", [](const std::vector<nb::handle>& given) {
    std::vector<std::shared_ptr<Optimizer>> members;
    for (const nb::handle member : given) members.push_back(nb::cast<std::shared_ptr<Optimizer>>(member));
    return make<OptimizerGroup>(members);
  });
  define(module, "LARS", [](const Tensors& tensors, nb::handle options) {
    LARSOptions to;
    parse_fields(options, to.lr, to.momentum, to.weight_decay, to.ns_steps, to.ns_coefficients, to.nesterov, to.classic,
                 to.pre_wd, to.tcoef);
    return make<LARS>(tensors, to);
  });
  define(module, "SGD", [](const Tensors& tensors, nb::handle options) {
    SGDOptions to;
    parse_fields(options, to.lr, to.momentum, to.weight_decay, to.nesterov, to.classic);
    return make<SGD>(tensors, to);
  });
  define(module, "Muon", [](const Tensors& tensors, nb::handle options) {
    MuonOptions to;
    parse_fields(options, to.lr, to.momentum, to.weight_decay, to.ns_steps, to.ns_coefficients, to.nesterov);
    return make<Muon>(tensors, to);
  });
  define(module, "LAMB", [](const Tensors& tensors, nb::handle options) {
    LAMBOptions to;
    parse_fields(options, to.lr, to.b1, to.b2, to.eps, to.weight_decay, to.adam);
    return make<LAMB>(tensors, to);
  });
}

/// In Python a curve is any function of a tensor.
Curve parse_curve(nb::handle function) {
  if (PyCallable_Check(function.ptr()) == 0) refuse(function, "a function of the number of steps");
  return [held = nb::borrow(function)](const Tensor& steps) { return from_python<Tensor>(held(to_python(steps))); };
}

nb::object curve_to_python(Curve curve) {
  return nb::cpp_function(
      [curve = std::move(curve)](nb::handle steps) { return to_python(curve(from_python<Tensor>(steps))); });
}

void bind_schedules(nb::module_& module) {
  define(module, "step_decay", [](int64_t size, double gamma) { return curve_to_python(step_decay(size, gamma)); });
  define(module, "exponential_decay", [](double gamma) { return curve_to_python(exponential_decay(gamma)); });
  define(module, "linear_ramp",
         [](int64_t steps, double start, double end) { return curve_to_python(linear_ramp(steps, start, end)); });
  define(module, "cosine_decay", [](int64_t steps, double end) { return curve_to_python(cosine_decay(steps, end)); });
  define(module, "warmup",
         [](int64_t steps, nb::handle after) { return curve_to_python(warmup(steps, parse_curve(after))); });
  nb::class_<LRSchedule>(module, "LRSchedule")
      .def("__init__", [](LRSchedule* self, const Optimizer& optimizer,
                          nb::handle curve) { new (self) LRSchedule(optimizer, parse_curve(curve)); })
      .def("step", &LRSchedule::step, nb::call_guard<CallerScope>())
      .def("state", [](const LRSchedule& self) { return to_python(self.state()); });
}

void bind_loss_scaler(nb::module_& module) {
  nb::class_<LossScaler>(module, "LossScaler")
      .def("__init__",
           [](LossScaler* self, nb::handle options) {
             LossScalerOptions to;
             parse_fields(options, to.init_scale, to.growth_factor, to.backoff_factor, to.growth_interval);
             new (self) LossScaler(to);
           })
      .def(
          "scale", [](LossScaler& self, nb::handle loss) { return to_python(self.scale(from_python<Tensor>(loss))); },
          nb::call_guard<CallerScope>())
      .def("unscale", &LossScaler::unscale, nb::call_guard<CallerScope>())
      .def("step", &LossScaler::step, nb::call_guard<CallerScope, nb::gil_scoped_release>())
      .def("state", [](const LossScaler& self) { return to_python(self.state()); });
}

}  // namespace

void bind_optimizers(nb::module_& module) {
  nb::class_<Optimizer>(module, "Optimizer")
      .def("attributes", attributes)
      .def("read_attributes", read_attributes)
      .def(
          "schedule_step", [](Optimizer& self) { return to_python(self.schedule_step()); },
          nb::call_guard<CallerScope>());
  bind_constructors(module);
  bind_schedules(module);
  bind_loss_scaler(module);
  define(module, "clip_grad_norm", clip_grad_norm);
  define(module, "clip_grad_value", clip_grad_value);
}

}  // namespace gradine::bindings
