#include "io/torch.h"

#include <algorithm>
#include <map>

#include "io/display.h"
#include "io/torch_values.h"

namespace gradine::internal {
namespace {

using Kind = Pickled::Kind;

constexpr std::string_view kLegacyMagic = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
constexpr std::string_view kPickleName = "data.pkl";

/// The members lie in a folder of any name.
bool is_main_pickle(const ArchiveMember& member) {
  const size_t slash = member.name.find('/');
  return slash != std::string::npos && member.name.substr(slash + 1) == kPickleName;
}

TorchCheckpoint resolve(Pickle pickle, const TorchData& data, const Source& source) {
  std::vector<StoredTensor> tensors = resolve_calls(pickle, data, source);
  return {std::move(pickle), std::move(tensors)};
}

TorchCheckpoint read_zipped(const Source& source) {
  const Archive zip = list_zip(source);
  const auto main = std::ranges::find_if(zip, is_main_pickle);
  if (main == zip.end()) source.refuse("it is a zip archive, but not a PyTorch checkpoint: it has no {}", kPickleName);
  const std::string folder = main->name.substr(0, main->name.size() - kPickleName.size());
  std::map<std::string, const ArchiveMember*> members;
  for (const ArchiveMember& member : zip) {
    if (member.name.starts_with(folder)) members[member.name.substr(folder.size())] = &member;
  }

  const Source bytes = main->open();
  Cursor cursor(bytes);
  Pickle pickle(bytes, cursor);
  TorchData data{.is_big_endian = members.contains("byteorder") && members["byteorder"]->open().view() == "big"};
  for (const TorchStorage& storage : storages_of(pickle, source)) {
    const ArchiveMember* member = members["data/" + storage.key];
    const std::string what = "storage " + internal::quoted(storage.key);
    if (member == nullptr) source.refuse("{} is missing", what);
    if (member->bytes != storage.bytes())
      source.refuse("{} has {} bytes, and the pickle claims {}", what, member->bytes, storage.bytes());
    data.storages[storage.key] = once<Source>([member = *member] { return member.open(); });
    data.bytes += member->bytes;
  }
  return resolve(std::move(pickle), data, source);
}

/// Pickles of a magic number, a version, the writer's system, the object and the storages' keys. Then each storage is
/// a count and its elements, which are little-endian on any system.
TorchCheckpoint read_legacy(const Source& source) {
  constexpr int64_t kVersion = 1001;
  Cursor cursor(source);
  const Pickle magic(source, cursor);
  if (const Pickle version(source, cursor); version.root().integer != kVersion)
    source.refuse("it is of version {} of PyTorch's old format, and only {} is known", version.root().integer,
                  kVersion);
  const Pickle system(source, cursor);
  Pickle pickle(source, cursor);
  std::map<std::string, TorchStorage> awaited;
  for (const TorchStorage& storage : storages_of(pickle, source)) awaited.emplace(storage.key, storage);

  const Pickle keys(source, cursor);
  TorchData data;
  for (const Pickled* key : keys.root().items) {
    const std::string what = "storage " + internal::quoted(key->text);
    const auto entry = awaited.extract(key->text);
    if (!entry) source.refuse("{} is listed twice, or belongs to no tensor", what);
    const TorchStorage& storage = entry.mapped();
    if (const auto count = cursor.next<int64_t>(what); count != storage.count)
      source.refuse("{} has {} elements, and the pickle claims {}", what, count, storage.count);
    data.storages[storage.key] = [part = source.part(cursor.offset(), storage.bytes(), what)] { return part; };
    data.bytes += std::ssize(cursor.take(storage.bytes(), what));
  }
  if (!awaited.empty()) source.refuse("storage {} is missing", internal::quoted(awaited.begin()->first));
  return resolve(std::move(pickle), data, source);
}

std::optional<Json> as_scalar(const Pickled& value) {
  switch (value.kind) {
    case Kind::kBool: return value.integer != 0;
    case Kind::kInteger: return value.integer;
    case Kind::kFloat: return value.real;
    case Kind::kText: return value.text;
    default: return std::nullopt;
  }
}

class Namer {
 public:
  Namer(const TorchCheckpoint& checkpoint, const Source& source) : checkpoint_(checkpoint), source_(source) {}

  Contents run() {
    visit(checkpoint_.pickle.root());
    return std::move(contents_);
  }

 private:
  void visit(const Pickled& value) {
    if (value.kind == Kind::kTensor) {
      contents_.tensors.push_back(checkpoint_.tensors[value.integer]);
      contents_.tensors.back().name = path_.empty() ? kLoneTensor : name();
    } else if (const std::optional<Json> scalar = as_scalar(value); scalar && path_.size() == 1) {
      if (as_scalar(*path_[0])) contents_.metadata.emplace_back(name(), *scalar);
    }
    const bool is_dict = value.kind == Kind::kDict;
    for (size_t i = is_dict ? 1 : 0; i < value.items.size(); i += is_dict ? 2 : 1) {
      const Pickled position{Kind::kInteger, static_cast<int64_t>(i)};
      path_.push_back(is_dict ? value.items[i - 1] : &position);
      visit(*value.items[i]);
      path_.pop_back();
    }
  }

  std::string name() {
    // A key is repeated in the name of all that lies below it, and an entry takes memory besides.
    constexpr int64_t kMostBytes = 100'000'000;
    constexpr int64_t kEntryBytes = 100;
    std::string name;
    for (size_t i = 0; i < path_.size(); ++i) {
      const std::optional<Json> key = as_scalar(*path_[i]);
      if (!key) source_.refuse("a tensor lies under a key that is neither a text nor a number, so it has no name");
      name += (i == 0 ? "" : ".") + (key->is<std::string>() ? key->as<std::string>() : key->dump());
    }
    if ((bytes_ += kEntryBytes + std::ssize(name)) > kMostBytes)
      source_.refuse("its tensors' names take more than the {} bytes that are the limit", kMostBytes);
    return name;
  }

  const TorchCheckpoint& checkpoint_;
  const Source& source_;
  Contents contents_{.format = "PyTorch checkpoint"};
  std::vector<const Pickled*> path_;
  int64_t bytes_ = 0;
};

}  // namespace

bool is_legacy_torch(const Source& source) {
  // The magic number follows the protocol, and from protocol 4 on a frame's size.
  return source.view().starts_with('\x80') && source.view().substr(0, 24).find(kLegacyMagic) != std::string::npos;
}

bool is_torch(const Archive& zip) { return std::ranges::any_of(zip, is_main_pickle); }

TorchCheckpoint read_torch(const Source& source) {
  if (is_zip(source)) return read_zipped(source);
  if (is_legacy_torch(source)) return read_legacy(source);
  if (is_tar(source)) source.refuse("it is a tar archive. Checkpoints of PyTorch 0.1 are such, and are not supported");
  source.refuse_as_not("a PyTorch checkpoint");
}

Contents read_torch_contents(const Source& source) { return Namer(read_torch(source), source).run(); }

}  // namespace gradine::internal
