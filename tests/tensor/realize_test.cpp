#include "tensor/realize.h"

#include <gtest/gtest.h>

#include "gradine/tensor.h"
#include "runtime/buffer.h"
#include "tensor/cell.h"
#include "tensor/primitives.h"

namespace gradine::internal {
namespace {

constexpr int kSize = 1 << 20;

Tensor stored(double value) { return Tensor::full({kSize}, value).contiguous().realize(); }

bool is_all(const Tensor& tensor, double value) { return (tensor == value).all().item<bool>(); }

const std::byte* address_of(const Tensor& tensor) { return value_of(tensor).lazy().buffer->data(); }

TEST(Realize, AValueBelowAGradientProxyIsWrittenOver) {
  const Tensor weight = stored(2);
  const std::byte* before = address_of(weight);
  const Tensor loss = primitive::with_gradient_of(weight * 3, weight.exp()).sum();
  weight.assign(weight - loss);
  realize({loss, weight});
  EXPECT_EQ(address_of(weight), before);
  EXPECT_EQ(loss.item<float>(), kSize * 6);
  EXPECT_TRUE(is_all(weight, 2 - kSize * 6));
}

TEST(Realize, AValueThatAHeldProxyNeedsIsKept) {
  const Tensor weight = stored(2);
  const Tensor proxy = weight * 5;
  const Tensor loss = primitive::with_gradient_of(weight * 3, proxy + 1).sum();
  weight.assign(weight - loss);
  realize({loss, weight});
  EXPECT_TRUE(is_all(proxy, 10));
}

TEST(Realize, AValueThatOnlyALaterGradientNeedsIsKept) {
  const Tensor x = stored(1).requires_grad_();
  const Tensor slope = stored(2);
  const Tensor loss = primitive::with_gradient_of(x * 3, x * slope).sum();
  slope.assign(slope - loss.detach());
  realize({loss, slope});
  EXPECT_TRUE(is_all(loss.gradient({x})[0], 2));
}

}  // namespace
}  // namespace gradine::internal
