"""The methods of `Tensor`, by topic. Each gives a C++ op its Python signature."""
