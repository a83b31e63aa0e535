// Symbolic sizes. A size that is a plain integer is an `int` in Python.
#include "bindings/define.h"
#include "support/fail.h"

namespace gradine::bindings {
namespace {

using Operator = nb::object (*)(const Dim&, const Dim&);

void bind_operator(nb::class_<Dim>& dim, const char* name, const char* reflected_name, Operator apply) {
  for (const bool reflected : {false, true}) {
    dim.def(
        reflected ? reflected_name : name,
        [apply, reflected](const Dim& self, nb::handle other) {
          if (held_tensor(other) != nullptr || PyIndex_Check(other.ptr()) == 0) return nb::borrow(Py_NotImplemented);
          const Dim size = from_python<Dim>(other);
          return reflected ? apply(size, self) : apply(self, size);
        },
        nb::is_operator());
  }
}

/// A branch that went one way for some values of a variable would be wrong for the others.
bool less(const Dim& a, const Dim& b) {
  const Dim difference = a - b;
  if (difference.max() < 0) return true;
  if (difference.min() >= 0) return false;
  internal::fail<ValueError>("whether {} is less than {} depends on the value of a Variable", to_string(a),
                             to_string(b));
}

}  // namespace

void bind_dims(nb::module_& module) {
  nb::class_<Dim> dim(module, "Dim", "An integer expression over bound Variables, usable as a size or a position.");
  dim.def_prop_ro("vmin", [](const Dim& self) { return self.min(); })
      .def_prop_ro("vmax", [](const Dim& self) { return self.max(); })
      .def("__index__", &Dim::value)
      .def("__bool__", [](const Dim& self) { return self.max() < 0 || less(0, self); })
      .def("__neg__", [](const Dim& self) { return to_python(0 - self); })
      .def(
          "__eq__", [](const Dim& a, const Dim& b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](const Dim& self) { return nb::hash(nb::make_tuple(self.min(), self.max())); })
      .def("__repr__", [](const Dim& self) { return to_python(to_string(self)); });
  bind_operator(dim, "__add__", "__radd__", [](const Dim& a, const Dim& b) { return to_python(a + b); });
  bind_operator(dim, "__sub__", "__rsub__", [](const Dim& a, const Dim& b) { return to_python(a - b); });
  bind_operator(dim, "__mul__", "__rmul__", [](const Dim& a, const Dim& b) { return to_python(a * b); });
  bind_operator(dim, "__floordiv__", "__rfloordiv__", [](const Dim& a, const Dim& b) { return to_python(a / b); });
  bind_operator(dim, "__mod__", "__rmod__", [](const Dim& a, const Dim& b) { return to_python(a % b); });
  bind_operator(dim, "__lt__", "__gt__", [](const Dim& a, const Dim& b) { return to_python(less(a, b)); });
  bind_operator(dim, "__ge__", "__le__", [](const Dim& a, const Dim& b) { return to_python(!less(a, b)); });

  define(module, "check_variable", [](const std::string& name, int64_t min, int64_t max) { Variable(name, min, max); });
  define(module, "bind", [](const std::string& name, int64_t min, int64_t max, int64_t value) {
    return Variable(name, min, max).bind(value);
  });
}

}  // namespace gradine::bindings
