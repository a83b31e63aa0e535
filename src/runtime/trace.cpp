#include "runtime/trace.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <exception>
#include <map>
#include <mutex>
#include <new>
#include <thread>
#include <tuple>
#include <utility>

#include "fusion/provenance.h"
#include "gradine/context.h"
#include "support/fork_safe_mutex.h"

namespace gradine::internal {
namespace {

// With the table of origins, these come to about 32 MB.
constexpr size_t kMostEvents = 200'000;
constexpr size_t kMostMemoryLevels = 50'000;
constexpr size_t kMostLabels = 8192;
constexpr size_t kMostRows = 4096;
constexpr size_t kMostSamples = 256;
constexpr size_t kMostOrigins = 64;
constexpr size_t kMostDetailBytes = 12 << 20;
constexpr size_t kBytesOfNode = 256;

int64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

/// Keeps samples that are evenly spread over all the calls so far.
void add_sample(Trace::Row& row, double seconds) {
  if (row.calls % row.stride != 0) return;
  row.samples.push_back(static_cast<float>(seconds));
  if (row.samples.size() < kMostSamples) return;
  for (size_t i = 0; i < kMostSamples / 2; ++i) row.samples[i] = row.samples[2 * i];
  row.samples.resize(kMostSamples / 2);
  row.stride *= 2;
}

/// Cuts the time so far into equal stretches, and keeps each place's highest and last level in each. Half are left at
/// most.
void thin_out(std::vector<Trace::MemoryLevel>& levels, size_t places) {
  const auto stretches = static_cast<int64_t>(std::max<size_t>(levels.size() / (4 * places), 1));
  const int64_t start = levels.front().time;
  const int64_t length = (levels.back().time - start) / stretches + 1;
  struct Kept {
    size_t highest;
    size_t last;
  };
  std::map<std::pair<int64_t, int>, Kept> kept;
  const auto kept_near = [&](size_t i) -> Kept& {
    return kept.try_emplace({(levels[i].time - start) / length, levels[i].place}, Kept{i, i}).first->second;
  };
  for (size_t i = 0; i < levels.size(); ++i) {
    Kept& near = kept_near(i);
    near = {levels[i].bytes > levels[near.highest].bytes ? i : near.highest, i};
  }
  size_t count = 0;
  for (size_t i = 0; i < levels.size(); ++i) {
    if (const Kept near = kept_near(i); i == near.highest || i == near.last) levels[count++] = levels[i];
  }
  levels.resize(count);
}

class Recorder {
 public:
  /// Pages that are only reserved take no memory, and a destructor can then add an event.
  Recorder() {
    trace.events.reserve(kMostEvents);
    trace.memory.reserve(kMostMemoryLevels);
  }

  int16_t place_of(const Queue* queue) {
    const auto found = std::ranges::find(trace.places, queue, &Trace::Place::queue);
    return found != trace.places.end() ? number_of(found) : add_place(queue);
  }

  int16_t place_of(const Device& device) {
    const auto found = std::ranges::find(trace.places, device.name(), &Trace::Place::name);
    if (found != trace.places.end()) return number_of(found);
    int16_t place = place_of(device.queue());
    if (!trace.places[place].name.empty()) place = add_place(device.queue());
    trace.places[place].name = device.name();
    return place;
  }

  /// -1 if there is no room.
  int label_of(const std::string& text) {
    if (const auto found = labels_.find(text); found != labels_.end()) return found->second;
    if (labels_.size() == kMostLabels) return -1;
    trace.labels.push_back(text);
    return labels_[text] = static_cast<int>(trace.labels.size()) - 1;
  }

  int row_of(int place, const CompiledKernel& kernel, const CompiledKernel::Launch& launch) {
    const auto position = static_cast<size_t>(&launch - kernel.launches.data());
    const RowKey key{place, kernel.serial, position};
    if (const auto found = rows_.find(key); found != rows_.end()) return found->second;
    if (rows_.size() >= kMostRows) {
      const RowKey rest{place, 0, 0};
      return rows_.contains(rest) ? rows_[rest] : add_row(rest, {"(other kernels)", "", place, 0});
    }
    Trace::Row row{launch.name, launch.schedule, place, position};
    if (has_room_for(kernel.recipe->pipeline.size())) row.recipe = kernel.recipe;
    return add_row(key, std::move(row));
  }

  void add_provenance(Trace::Row& row, const std::shared_ptr<const Provenance>& provenance) {
    if (row.recipe && !row.provenance && has_room_for(provenance->nodes * kBytesOfNode)) row.provenance = provenance;
    for (const Origin origin : provenance->origins) {
      if (row.origins.size() < kMostOrigins && std::ranges::count(row.origins, origin) == 0)
        row.origins.push_back(origin);
    }
  }

  void add_event(const Trace::Event& event) {
    cover(event.start, event.start + event.duration);
    if (event.what < 0 || trace.events.size() == kMostEvents) {
      ++trace.dropped_events;
    } else {
      trace.events.push_back(event);
    }
  }

  void add_memory_level(const Trace::MemoryLevel& level) {
    cover(level.time, level.time);
    int64_t& peak = trace.places[level.place].peak_bytes;
    peak = std::max(peak, level.bytes);
    if (trace.memory.size() == kMostMemoryLevels) thin_out(trace.memory, trace.places.size());
    trace.memory.push_back(level);
  }

  Trace trace;

 private:
  /// The place, the kernel's serial, and which of its launches.
  using RowKey = std::tuple<int, uint64_t, size_t>;

  int16_t number_of(std::vector<Trace::Place>::iterator place) {
    return static_cast<int16_t>(place - trace.places.begin());
  }

  int16_t add_place(const Queue* queue) { return number_of(trace.places.insert(trace.places.end(), {"", queue})); }

  int add_row(const RowKey& key, Trace::Row row) {
    trace.rows.push_back(std::move(row));
    return rows_[key] = static_cast<int>(trace.rows.size()) - 1;
  }

  bool has_room_for(size_t bytes) {
    if (detail_bytes_ + bytes > kMostDetailBytes) return false;
    detail_bytes_ += bytes;
    return true;
  }

  void cover(int64_t start, int64_t end) {
    trace.start = std::min(trace.start, start);
    trace.end = std::max(trace.end, end);
  }

  std::map<std::string, int> labels_;
  std::map<RowKey, int> rows_;
  size_t detail_bytes_ = 0;
};

// Under Lock::kTrace.
constinit Recorder* recorder = nullptr;
constinit bool has_ended = false;

template <class Change>
void record(const Change& change) {
  const int level = settings().viz;
  const std::lock_guard lock(global_mutex(Lock::kTrace));
  if (has_ended) return;
  if (recorder == nullptr) recorder = new Recorder;
  recorder->trace.level = std::max(recorder->trace.level, level);
  change(*recorder);
}

/// A thread's objects are destroyed before any static one, so drivers and compilers are still there.
struct EndWithMainThread {
  ~EndWithMainThread() {
    if (gettid() == getpid()) end_trace();
  }
};

const pid_t first_process = [] {
  [[maybe_unused]] thread_local const EndWithMainThread ending;
  return getpid();
}();

void warn(const std::exception& error) {
  std::fprintf(stderr, "gradine: warning: VIZ could not write its recording: %s\n", error.what());
}

}  // namespace

TraceSpan::TraceSpan(const Device& device, const std::string& label) {
  if (settings().viz == 0) return;
  record(
      [&](Recorder& to) { event_ = {now(), 0, to.label_of(label), to.place_of(device), Trace::Activity::kCompiling}; });
}

TraceSpan::TraceSpan(const Queue* queue, const std::string& label) {
  if (settings().viz == 0) return;
  record([&](Recorder& to) { event_ = {now(), 0, to.label_of(label), to.place_of(queue), Trace::Activity::kCopies}; });
}

TraceSpan::~TraceSpan() {
  if (event_.place < 0) return;
  event_.duration = now() - event_.start;
  record([&](Recorder& to) { to.add_event(event_); });
}

void trace_launch(const Device& device, const CompiledKernel& kernel, const CompiledKernel::Launch& launch,
                  const std::shared_ptr<const Provenance>& provenance, const Cost& cost, double seconds) {
  const int64_t duration = std::llround(seconds * 1e9);
  const int64_t start = now() - duration;
  record([&](Recorder& to) {
    const int16_t number = to.place_of(device);
    Trace::Place& place = to.trace.places[number];
    place.device = &device;
    place.threads = std::max(place.threads, kernel.recipe->target.threads);
    const int what = to.row_of(number, kernel, launch);
    Trace::Row& row = to.trace.rows[what];
    add_sample(row, seconds);
    ++row.calls;
    row.seconds += seconds;
    row.flops += static_cast<double>(cost.flops);
    row.bytes += static_cast<double>(cost.bytes);
    if (provenance) to.add_provenance(row, provenance);
    to.add_event({start, duration, what, number, Trace::Activity::kKernels});
  });
}

void trace_memory(const Queue* queue, int64_t bytes_in_use) noexcept {
  try {
    record([&](Recorder& to) { to.add_memory_level({now(), bytes_in_use, to.place_of(queue)}); });
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a buffer must be freed all the same
  }
}

void end_trace() noexcept {
  if (getpid() != first_process) return;
  {
    const std::lock_guard lock(global_mutex(Lock::kTrace));
    if (std::exchange(has_ended, true) || recorder == nullptr) return;
  }
  const auto write = [] {
    try {
      write_trace(recorder->trace);
    } catch (const std::exception& error) {
      warn(error);
    }
  };
  try {
    std::thread(write).join();  // this one's settings, and its other objects, may be gone
  } catch (const std::exception& error) {
    warn(error);
  }
}

}  // namespace gradine::internal
