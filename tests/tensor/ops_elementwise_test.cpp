#include "tensor/ops_checks.h"

namespace gradine::checks {
namespace {

TEST(Factories, CountAndFill) {
  EXPECT_HOLDS(Tensor::arange(7, 0, -3), 7, 4, 1);
  EXPECT_HOLDS(Tensor::arange(0, 1, 0.4), 0, 0.4, 0.8);
  EXPECT_SHAPE(Tensor::arange(3, 1), "(0,)");
  EXPECT_HOLDS(Tensor::linspace(1, 2, 5), 1, 1.25, 1.5, 1.75, 2);
  EXPECT_HOLDS(Tensor::eye(2, 3), 1, 0, 0, 0, 1, 0);
  EXPECT_EQ(Tensor::full({2}, 3).dtype(), DType::kInt32);
  EXPECT_EQ(Tensor::arange(int64_t{1} << 31, (int64_t{1} << 31) + 1).item<int64_t>(), int64_t{1} << 31);
  EXPECT_REFUSED(ValueError, "(2, -1) has a negative size", Tensor::zeros({2, -1}));
  EXPECT_REFUSED(ValueError, "do not fit int8", Tensor::arange(300, {}, 1, DType::kInt8));
}

TEST(Arithmetic, NumbersAreWeak) {
  const Tensor bytes = ints({1, 250}).cast(DType::kUInt8);
  EXPECT_HOLDS(bytes + 10, 11, 4);
  EXPECT_EQ((bytes * 0.5).dtype(), DType::kFloat32);
  EXPECT_EQ(((bytes > 1) + 1).dtype(), DType::kInt32);
  EXPECT_HOLDS(bytes < 300, 1, 1);
  EXPECT_HOLDS(bytes.clamp(-5, 300), 1, 250);
  const Tensor scaled = floats({0.25}).cast(DType::kFloat16) * 65536;
  EXPECT_EQ(scaled.dtype(), DType::kFloat16);
  EXPECT_HOLDS(scaled, 16384);
}

TEST(Arithmetic, DivisionRoundsAsAsked) {
  const Tensor a = ints({-13, 13, 16777217});
  const Tensor b = ints({5, -5, 1});
  EXPECT_EQ(a.floor_div(b).to_vector<int>(), (std::vector{-3, -3, 16777217}));
  EXPECT_HOLDS(a.div(b, false, Rounding::kTrunc), -2, -2, 16777217);
  EXPECT_HOLDS(a % b, 2, -2, 0);
  EXPECT_HOLDS(a.fmod(b), -3, 3, 0);
  EXPECT_HOLDS(doubles({1, -1, 1}).floor_div(doubles({0.1, 0.3, 0})), 9, -4, kInf);
  EXPECT_HOLDS(floats({-1, 1}) % 0.75, 0.5, 0.25);
}

TEST(Arithmetic, IntegerPowersAreExact) {
  EXPECT_EQ(ints({3}).pow(19).item<int>(), 1162261467);
  EXPECT_HOLDS(ints({3, -1, 2, 0}).pow(ints({4, -3, -1, 0})), 81, -1, 0, 1);
  EXPECT_HOLDS(floats({3}).pow(2, true), 8);
  EXPECT_REFUSED(ValueError, "negative power", ints({2}).pow(-1));
}

TEST(Arithmetic, InPlaceFormsWriteThroughViews) {
  const Tensor x = counting({2, 2});
  x[1] += 10;
  EXPECT_HOLDS(x, 0, 1, 12, 13);
  EXPECT_REFUSED(TypeError, "float32 cannot be stored in a tensor of int32", ints({1}) *= 0.5);
  EXPECT_REFUSED(ValueError, "add: cannot broadcast (2, 2) with (3,)", x + counting({3}));
  EXPECT_REFUSED(TypeError, "bitwise_and", x & x);
}

TEST(Bitcast, ResizesTheLastAxis) {
  const Tensor bytes = ints({0x04030201, -1}).bitcast(DType::kUInt8);
  EXPECT_HOLDS(bytes, 1, 2, 3, 4, 255, 255, 255, 255);
  EXPECT_HOLDS(bytes.bitcast(DType::kInt16), 0x0201, 0x0403, -1, -1);
  EXPECT_REFUSED(ValueError, "whole number", ints({1}).bitcast(DType::kInt64));
}

TEST(Math, ComposedFunctionsMatchTheCLibrary) {
  using Reference = double (*)(double);
  const std::vector<std::pair<Function, Reference>> cases{
      {&Tensor::expm1, std::expm1}, {&Tensor::log1p, std::log1p}, {&Tensor::log10, std::log10},
      {&Tensor::tan, std::tan},     {&Tensor::asin, std::asin},   {&Tensor::acos, std::acos},
      {&Tensor::atan, std::atan},   {&Tensor::sinh, std::sinh},   {&Tensor::cosh, std::cosh},
      {&Tensor::asinh, std::asinh}, {&Tensor::acosh, std::acosh}, {&Tensor::atanh, std::atanh},
      {&Tensor::ceil, std::ceil}};
  const std::vector<double> inputs{-kInf, -30, -1, -0.75, 0, 0.375, 0.5, 1, 1.25, 3, 89, kInf, kNaN};
  for (size_t i = 0; i < cases.size(); ++i) {
    std::vector<double> expected;
    for (const double input : inputs) expected.push_back(cases[i].second(input));
    EXPECT_TRUE(holds(cases[i].first(doubles(inputs)), expected, 1e-14)) << "case " << i;
    for (double& value : expected) value = value > std::numeric_limits<float>::max() ? kInf : value;
    EXPECT_TRUE(holds(cases[i].first(floats(inputs)), expected)) << "case " << i;
  }
  const Tensor tiny = floats({1e-12});
  EXPECT_HOLDS(Tensor::cat({tiny.expm1(), tiny.log1p(), tiny.sinh(), tiny.asinh(), tiny.atanh()}) * 1e12, 1, 1, 1, 1,
               1);
}

TEST(Math, Atan2KnowsEveryQuadrantAndSignedZeros) {
  const std::vector<double> values{-kInf, -2, -0.0, 0.0, 3, kInf};
  std::vector<double> expected;
  for (const double y : values) {
    for (const double x : values) expected.push_back(std::atan2(y, x));
  }
  EXPECT_TRUE(holds(floats(values).unsqueeze(1).atan2(floats(values)), expected));
}

TEST(Activations, HavePyTorchsValuesAndKinks) {
  const Tensor x = floats({-1, 0, 2});
  EXPECT_HOLDS(floats({kNaN, -1, 2}).relu(), kNaN, 0, 2);
  EXPECT_HOLDS(slope(&Tensor::relu, x), 0, 0, 1);
  EXPECT_HOLDS(slope([](const Tensor& t) { return t.clamp(0, 2); }, x), 0, 1, 1);
  EXPECT_HOLDS(x.sigmoid(), 0.26894142, 0.5, 0.88079708);
  EXPECT_HOLDS(x.gelu(), -0.15880801, 0, 1.95459769);
  EXPECT_HOLDS(x.gelu(Gelu::kExact), -0.15865525, 0, 1.95449974);
  EXPECT_HOLDS(x.softplus(), 0.31326169, 0.69314718, 2.12692801);
  EXPECT_HOLDS(x.elu(), -0.63212056, 0, 2);
  EXPECT_HOLDS(floats({1000, 1000, -kInf}).softmax(), 0.5, 0.5, 0);
}

TEST(Activations, SaturatedGradientsAreFinite) {
  const Tensor x = floats({-2000, -95, 0, 2000});
  EXPECT_HOLDS(slope(&Tensor::sigmoid, x), 0, 0, 0.25, 0);
  EXPECT_HOLDS(slope([](const Tensor& t) { return t.gelu(); }, x), 0, 0, 0.5, 1);
  EXPECT_HOLDS(slope([](const Tensor& t) { return t.softplus(); }, x), 0, 0, 0.5, 1);
  EXPECT_HOLDS(slope([](const Tensor& t) { return t.elu(); }, x), 0, 0, 1, 1);
}

TEST(Elementwise, FirstAndSecondGradientsMatchDifferences) {
  const std::vector<Function> functions{&Tensor::sigmoid,
                                        &Tensor::mish,
                                        &Tensor::expm1,
                                        &Tensor::log1p,
                                        &Tensor::asin,
                                        &Tensor::sinh,
                                        &Tensor::asinh,
                                        [](const Tensor& x) { return x.softmax(); },
                                        [](const Tensor& x) { return x.log_softmax(); },
                                        [](const Tensor& x) { return x.layernorm(); },
                                        [](const Tensor& x) { return x.logaddexp(x.flip(0)); }};
  const Tensor x = scattered({4});
  for (size_t i = 0; i < functions.size(); ++i) {
    EXPECT_TRUE(gradient_matches(functions[i], x)) << "function " << i;
    const Function weighted = [&](const Tensor& at) { return functions[i](at) * scattered({4}, 2); };
    EXPECT_TRUE(gradient_matches([&](const Tensor& at) { return slope(weighted, at); }, x)) << "function " << i;
  }
}

TEST(Gradients, ContiguousBackwardStoresTheGradient) {
  const auto kernels_for_gradient = [](bool stored) {
    const Tensor x = floats({1, 2, 3}).realize();
    const Tensor doubled = x.flip(0) * 2;
    const Tensor gradient = (stored ? doubled.contiguous_backward() : doubled).square().sum().gradient({x})[0];
    const auto before = counters().kernels;
    EXPECT_HOLDS(gradient, 8, 16, 24);
    return counters().kernels - before;
  };
  EXPECT_EQ(kernels_for_gradient(true), kernels_for_gradient(false) + 1);
}

}  // namespace
}  // namespace gradine::checks
