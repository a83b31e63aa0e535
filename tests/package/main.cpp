#include <gradine/gradine.h>

#include <vector>

int main() {
  const gradine::Tensor x = gradine::Tensor::from<float>({1, 2, 3, 4}, {2, 2});
  return (x.matmul(x) + 1).to_vector<float>() == std::vector<float>{8, 11, 16, 23} ? 0 : 1;
}
