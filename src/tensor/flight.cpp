#include "tensor/flight.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "support/interrupt.h"

namespace gradine::internal {
namespace {

struct Flight {
  std::thread::id thread;
  const Nodes* nodes;

  bool is_foreign() const { return thread != std::this_thread::get_id(); }
};

std::vector<Flight>& flights() {
  static auto* const all = new std::vector<Flight>;
  return *all;
}

[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { std::erase_if(flights(), std::mem_fn(&Flight::is_foreign)); });

}  // namespace

void begin_flight(const Nodes& nodes) { flights().push_back({std::this_thread::get_id(), &nodes}); }

void end_flight(const Nodes& nodes) {
  std::erase_if(flights(), [&](const Flight& flight) { return flight.nodes == &nodes; });
}

bool another_thread_computes(const std::function<bool(const Node&)>& matters) {
  return std::ranges::any_of(flights(), [&](const Flight& flight) {
    return flight.is_foreign() && std::ranges::any_of(*flight.nodes, matters);
  });
}

void wait_for_flights() {
  usleep(100);
  check_interrupt();
}

}  // namespace gradine::internal
