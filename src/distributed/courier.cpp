#include "distributed/courier.h"

#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <thread>
#include <utility>

#include "support/environment.h"
#include "support/fail.h"
#include "support/interrupt.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

using namespace std::chrono_literals;

/// While a caller waits, the thread has its core. It polls without a rest until the others are plainly late.
constexpr auto kEagerTime = 5ms;
constexpr auto kShortRest = 100us;
/// While kernels run, it takes a few polls' worth of a core between rests, which grow with the wait.
constexpr int64_t kPollsBetweenRests = 4;
constexpr auto kLongRest = 1ms;
constexpr auto kLongestRest = 10ms;
constexpr int kWaitToRest = 50;

constexpr auto kInterruptInterval = 50ms;
/// How long a failed rank stays for the others, which may have a message of their own to print.
constexpr auto kGrace = 3s;

std::chrono::seconds time_to_join() {
  const std::string chosen = environment_variable("GRADINE_JOIN_SECONDS");
  const std::optional<int> seconds = chosen.empty() ? 300 : whole_number<int>(chosen);
  if (!seconds) fail<ValueError>("GRADINE_JOIN_SECONDS must be a whole number of seconds, not '{}'", chosen);
  return std::chrono::seconds(*seconds);
}

/// Signals such as Ctrl-C are for the program's own threads.
void start_without_signals(std::function<void()> work) {
  std::thread([work = std::move(work)] {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGALRM, SIGUSR1, SIGUSR2}) sigaddset(&blocked, signal);
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    pthread_setname_np(pthread_self(), "gradine-mpi");
    work();
  }).detach();
}

}  // namespace

struct Courier::Errand {
  Intent intent;
  Work work;
  bool is_done = false;
};

/// While one lives, the thread knows that it is waited for. The lock is held at both ends of its life.
struct Courier::Hurry {
  explicit Hurry(Courier& hurried) : courier(hurried) {
    ++courier.waiting_callers_;
    courier.for_thread_.notify_one();
  }
  ~Hurry() { --courier.waiting_callers_; }
  Hurry(const Hurry&) = delete;
  Hurry& operator=(const Hurry&) = delete;

  Courier& courier;
};

Courier::Courier(const Launcher& launcher, Work on_joining) : process_(getpid()), rank_(launcher.rank) {
  start_without_signals([this, launcher, on_joining = std::move(on_joining)] { serve(launcher, on_joining); });
}

bool Courier::is_inherited() const { return getpid() != process_; }

Courier::Guard Courier::lock() {
  if (is_inherited())
    fail("a forked child of rank {} is not a rank itself, and cannot take part in collectives", rank_);
  return Guard(mutex_);
}

void Courier::note_failure(std::string message) {
  if (failure_.empty()) failure_ = std::move(message);
  for_callers_.notify_all();
  for_thread_.notify_one();
}

void Courier::note_own_failure() {
  note_failure(fmt::format("rank {} was interrupted or failed during a collective, so the job cannot go on", rank_));
}

void Courier::throw_any_failure() {
  if (failure_.empty()) return;
  failure_was_told_ = true;
  throw Error(failure_);
}

void Courier::serve(const Launcher& launcher, const Work& on_joining) {
  bool all_know_of_failure = false;
  try {
    mpi_.emplace(launcher, [this](int64_t polls) { pause(polls); });
    on_joining(*mpi_);
    run_errands();
  } catch (const std::exception& error) {
    const Guard guard(mutex_);
    at_work_ = nullptr;
    note_failure(error.what());
    all_know_of_failure = dynamic_cast<const Disagreement*>(&error) != nullptr;
  }
  if (mpi_) depart(all_know_of_failure);
}

void Courier::run_errands() {
  Guard guard(mutex_);
  has_joined_ = true;
  while (true) {
    for_callers_.notify_all();
    for_thread_.wait(guard, [this] { return !errands_.empty() || exit_status_; });
    if (exit_status_ || !failure_.empty()) return;
    const std::shared_ptr<Errand> errand = std::move(errands_.front());
    errands_.pop_front();
    guard.unlock();
    if (mpi_->has_ended()) fail("the program has ended MPI");
    agree(*mpi_, errand->intent);
    guard.lock();
    if (!failure_.empty()) return;
    at_work_ = errand.get();
    guard.unlock();
    errand->work(*mpi_);
    guard.lock();
    at_work_ = nullptr;
    errand->is_done = true;
  }
}

void Courier::pause(int64_t polls) {
  if (polls == 1) waiting_since_ = Clock::now();
  const Clock::duration waited = Clock::now() - waiting_since_;
  Guard guard(mutex_);
  // Work that has begun is seen through while the process lives, since its messages cannot be called back.
  const bool is_pointless = exit_status_ || (!failure_.empty() && at_work_ == nullptr);
  if (end_of_grace_ ? Clock::now() > *end_of_grace_ : is_pointless) throw Error(failure_);
  const bool is_awaited = waiting_callers_ > 0;
  if (is_awaited && waited < kEagerTime) {
    guard.unlock();
    std::this_thread::yield();
  } else if (polls % kPollsBetweenRests == 0) {
    const Clock::duration least = is_awaited ? Clock::duration(kShortRest) : kLongRest;
    for_thread_.wait_for(guard, std::clamp<Clock::duration>(waited / kWaitToRest, least, kLongestRest));
  }
}

void Courier::depart(bool all_know_of_failure) {
  Guard guard(mutex_);
  for_thread_.wait(guard, [this] { return exit_status_.has_value(); });
  const bool has_failed = !failure_.empty();
  const int status = *exit_status_;
  guard.unlock();
  if (all_know_of_failure) {
    end_of_grace_ = Clock::now() + kGrace;
    try {
      mpi_->gather("here");
    } catch (const Error&) {  // a rank that lingers is ended with the rest
    }
  }
  if (!mpi_->has_ended()) has_failed ? mpi_->abort(status != 0 ? status : 1) : mpi_->end();
  guard.lock();
  has_departed_ = true;
  for_callers_.notify_all();
}

bool Courier::await_until(const std::function<bool()>& is_ready, Clock::time_point deadline) {
  while (true) {
    {
      Guard guard = lock();
      const Hurry hurry(*this);
      for_callers_.wait_for(guard, kInterruptInterval, [&] { return is_ready() || !failure_.empty(); });
      if (is_ready()) return true;
      throw_any_failure();
    }
    if (Clock::now() >= deadline) return false;
    check_interrupt();
  }
}

void Courier::await_joining() {
  const std::chrono::seconds limit = time_to_join();
  if (await_until([this] { return has_joined_; }, Clock::now() + limit)) return;
  const Guard guard = lock();
  note_failure(fmt::format(
      "rank {} has waited {} s for the other ranks to join, so one may have exited; GRADINE_JOIN_SECONDS allows longer",
      rank_, limit.count()));
  throw_any_failure();
}

std::shared_ptr<Courier::Errand> Courier::submit(Intent intent, Work work) {
  const Guard guard = lock();
  throw_any_failure();
  if (exit_status_) fail("rank {} has left the job", rank_);
  errands_.push_back(std::make_shared<Errand>(Errand{std::move(intent), std::move(work)}));
  for_thread_.notify_one();
  return errands_.back();
}

void Courier::await(const Errand& errand) {
  await_until([&] { return errand.is_done; }, Clock::time_point::max());
}

void Courier::withdraw(const Errand& errand) noexcept {
  if (is_inherited()) return;
  Guard guard(mutex_);
  if (errand.is_done) return;
  note_own_failure();
  const Hurry hurry(*this);
  for_callers_.wait(guard, [&] { return at_work_ != &errand; });
}

void Courier::give_up() noexcept {
  if (is_inherited()) return;
  const Guard guard(mutex_);
  note_own_failure();
}

void Courier::leave(int status) noexcept {
  if (is_inherited()) return;
  std::fflush(nullptr);
  Guard guard(mutex_);
  if (exit_status_) return;
  // Leaving is one more errand, so a rank that wants another finds out.
  const auto farewell = std::make_shared<Errand>(
      Errand{{.action = "exit", .remark = fmt::format(" with status {}", status)}, [](Mpi&) {}});
  errands_.push_back(farewell);
  const Hurry hurry(*this);
  const auto is_settled = [&] { return farewell->is_done || !failure_.empty(); };
  if (status == 0) {
    for_callers_.wait(guard, is_settled);
  } else if (!for_callers_.wait_for(guard, kGrace, is_settled)) {
    note_failure(fmt::format("rank {} exits with status {}, which ends the job", rank_, status));
  }
  const bool is_news = !failure_.empty() && (status == 0 || !failure_was_told_);
  if (is_news && !mpi_->has_ended()) std::fputs(fmt::format("gradine: {}\n", failure_).c_str(), stderr);
  exit_status_ = status;
  for_thread_.notify_one();
  // The thread may be stuck in another library, waiting for a rank that has failed.
  if (failure_.empty()) return for_callers_.wait(guard, [this] { return has_departed_; });
  if (!for_callers_.wait_for(guard, 2 * kGrace, [this] { return has_departed_; })) _exit(status != 0 ? status : 1);
}

}  // namespace gradine::internal
