#include <gradine/context.h>

int main() {
  const gradine::Context context("DEBUG", 2);
  return gradine::settings().debug == 2 ? 0 : 1;
}
