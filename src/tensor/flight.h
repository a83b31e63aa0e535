// Which lazy nodes are being computed right now, so that other threads wait for them and do not compute them too.
//
// A thread never waits for itself, as a signal handler would, and a forked child not for its parent's threads.
#pragma once

#include <functional>

#include "ir/node.h"

namespace gradine::internal {

/// The caller holds the graph's lock for these three. `nodes` stays as it is until the flight ends.
void begin_flight(const Nodes& nodes);
void end_flight(const Nodes& nodes);
bool another_thread_computes(const std::function<bool(const Node&)>& matters);

/// Lets other threads get on, and the user interrupt. No lock may be held.
void wait_for_flights();

}  // namespace gradine::internal
