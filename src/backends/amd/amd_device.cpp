#include "backends/amd/amd_device.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "backends/amd/isa/assembly.h"
#include "backends/amd/kfd/card.h"
#include "backends/amd/kfd/loader.h"
#include "backends/amd/renderers.h"
#include "runtime/stream_queue.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

struct RendererChoice {
  const AmdRenderer* renderer;
  std::optional<AmdFamily> only_for = {};
};

/// A card's default is the first that suits it.
constexpr RendererChoice kRenderers[] = {
    {&kAmdRdna3, AmdFamily::kRdna3},        {&kAmdLlvm}, {&kAmdHip}, {&kAmdRdna3Exact, AmdFamily::kRdna3},
    {&kAmdRdna3Cramped, AmdFamily::kRdna3},
};

const AmdRenderer& renderer_named(std::string_view name) {
  std::vector<std::string_view> known;
  for (const RendererChoice& choice : kRenderers) {
    if (choice.renderer->name == name) return *choice.renderer;
    known.push_back(choice.renderer->name);
  }
  fail<ValueError>("AMD has no renderer '{}': the renderers are {}", name, fmt::join(known, ", "));
}

const AmdRenderer& default_renderer(AmdFamily family) {
  const auto suits = [&](const RendererChoice& choice) { return choice.only_for.value_or(family) == family; };
  return *std::ranges::find_if(kRenderers, suits)->renderer;
}

/// A card has few queues to give out, so the devices of all its renderers share these.
struct OpenCard {
  OpenCard(kfd::Driver& driver, const kfd::CardProperties& properties, const AmdArchitecture& architecture)
      : OpenCard(std::make_unique<kfd::Card>(driver, properties, architecture)) {}

  const kfd::Pm4Engine& engine;
  StreamQueue queue;
  kfd::Loader loader{queue, engine};

 private:
  explicit OpenCard(std::unique_ptr<kfd::Card> card)
      : engine(card->compute_engine()), queue(std::move(card), "GRADINE_AMD_SECONDS") {}
};

/// What a process has of the driver. It is never destroyed, since tensors may outlive any static.
struct Connection {
  kfd::Driver driver;
  std::map<uint32_t, OpenCard> cards = {};  // by gpu_id
};

struct Installation {
  std::string_view device_name;
  kfd::System (*system)();
  bool is_real;
  /// Devices are opened one at a time.
  Connection* connection = nullptr;
};

constinit Installation real{"AMD", kfd::linux_system, true};
constinit Installation mock{"MOCK+AMD", kfd::mock_system, false};

class AmdDevice final : public Device {
 public:
  AmdDevice(std::string name, OpenCard& card, const AmdRenderer& renderer, const AmdArchitecture& architecture,
            Target target, std::string hardware, bool is_real)
      : Device(std::move(name)),
        card_(card),
        renderer_(renderer),
        architecture_(architecture),
        target_(std::move(target)),
        hardware_(std::move(hardware)),
        is_real_(is_real) {}

  Target target() const override { return target_; }
  std::string hardware() const override { return hardware_; }
  bool is_real_gpu() const override { return is_real_; }
  Queue* queue() const override { return &card_.queue; }

  std::string render(const LoopNest& nest, const Target& target) const override {
    return renderer_.render(nest, target, architecture_);
  }

  std::string disassemble(const LoopNest& nest, const Target& target) const override {
    if (architecture_.family != AmdFamily::kRdna3) return {};
    const CodeObject code = renderer_.compile(nest, target, architecture_, Caching::kKeep).code;
    const std::string text = rdna3::disassemble(code.image.substr(code.entry), rdna3::Annotation::kOffsetsAndWords);
    return text.substr(0, text.find("s_code_end"));  // the rest is padding
  }

  std::unique_ptr<Program> compile(const LoopNest& nest, const Target& target, Caching caching) const override {
    if (card_.queue.is_inherited()) card_.queue.lock();  // which throws
    return card_.loader.load(renderer_.compile(nest, target, architecture_, caching));
  }

 private:
  OpenCard& card_;
  const AmdRenderer& renderer_;
  const AmdArchitecture& architecture_;
  Target target_;
  std::string hardware_;
  bool is_real_;
};

/// Only cards that there is code for have a number, so that a processor's own graphics do not come first.
kfd::CardProperties find_card(const kfd::System& system, int number) {
  std::vector<std::string_view> known;
  for (const AmdArchitecture& architecture : amd_architectures()) known.push_back(architecture.name);
  std::vector<std::string> others;
  int count = 0;
  for (const kfd::CardProperties& card : kfd::read_topology(system)) {
    if (std::ranges::find(known, card.architecture) == known.end()) {
      others.push_back(card.architecture);
    } else if (count++ == number) {
      return card;
    }
  }
  if (count > 0) fail<ValueError>("there is no AMD card {}: the cards are 0 to {}", number, count - 1);
  if (others.empty()) fail("/dev/kfd offers no card: `dmesg | grep -i -e kfd -e amdgpu` may say why");
  fail("AMD has no code for {}: the architectures are {}", fmt::join(others, " or "), fmt::join(known, ", "));
}

std::unique_ptr<Device> open_on(Installation& installation, std::span<const std::string> options, int number) {
  const AmdRenderer* const wanted = options.empty() ? nullptr : &renderer_named(options[0]);
  const AmdArchitecture* const expected = options.size() == 2 ? &amd_architecture(options[1]) : nullptr;

  Connection*& connection = installation.connection;
  if (connection == nullptr || connection->driver.is_inherited()) {
    connection = new Connection{kfd::Driver(installation.system())};
  }
  const kfd::CardProperties properties = find_card(connection->driver.system(), number);
  const AmdArchitecture& architecture = amd_architecture(properties.architecture);
  if (expected != nullptr && expected != &architecture) {
    fail<ValueError>("AMD card {} is a {}, and cannot run code for {}", number, architecture.name, expected->name);
  }
  if (properties.xccs > 1) {
    fail(
        "this {} has {} XCCs, and a PM4 queue drives only one: make each a card of its own, by writing CPX to "
        "/sys/class/drm/card*/device/current_compute_partition",
        architecture.name, properties.xccs);
  }

  const AmdRenderer& usual = default_renderer(architecture.family);
  const AmdRenderer& renderer = wanted != nullptr ? *wanted : usual;
  Target target = renderer.target(architecture);
  std::string name(installation.device_name);
  if (&renderer != &usual) name += fmt::format(":{}", renderer.name);
  OpenCard& card =
      connection->cards.try_emplace(properties.gpu_id, connection->driver, properties, architecture).first->second;
  return std::make_unique<AmdDevice>(
      std::move(name), card, renderer, architecture, std::move(target),
      fmt::format("{} with {} compute units", architecture.name, properties.compute_units), installation.is_real);
}

}  // namespace

std::unique_ptr<Device> open_amd(std::span<const std::string> options) { return open_on(real, options, 0); }
std::unique_ptr<Device> open_mock_amd(std::span<const std::string> options) { return open_on(mock, options, 0); }

std::unique_ptr<Device> open_another_amd(std::span<const std::string> options, int number) {
  return open_on(real, options, number);
}

std::unique_ptr<Device> open_another_mock_amd(std::span<const std::string> options, int number) {
  return open_on(mock, options, number);
}

}  // namespace gradine::internal
