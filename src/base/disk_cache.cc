#include "base/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <random>

#include "base/error.h"
#include "base/hash.h"
#include "base/wire.h"

namespace jaxe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kVersion = "-1-";
constexpr size_t kChecksumSize = 32;
enum BatchField { kKey = 1, kBinary = 2 };

// A binary is code that we will run, so a file that another user could have written is not read.
std::string read_own_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return "";
  std::string bytes;
  struct stat status {};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
      (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    bytes.resize(status.st_size);
    if (read(file, bytes.data(), bytes.size()) != std::ssize(bytes)) bytes.clear();
    futimens(file, nullptr);  // marks it as used
  }
  close(file);
  return bytes;
}

bool write_file(const std::string& path, std::string_view bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return false;
  const bool written = write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  return close(file) == 0 && written;
}

// Has `make` create a file under a name of its own, and moves it to `path`.
template <typename Make>
bool publish(const std::string& path, Make make) {
  const std::string draft = concat(path, ".", getpid(), ".", std::random_device()());
  if (make(draft) && std::rename(draft.c_str(), path.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

void make_folders(const std::string& path) {
  for (size_t end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), 0700);
  }
}

// The root may hold the user's own files as well. Ours, and their folders, have a digest as a name.
bool is_digest(std::string_view name) {
  return name.size() == kChecksumSize && name.find_first_not_of("0123456789abcdef") == name.npos;
}

std::vector<fs::path> listing(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    paths.push_back(entry->path());
  return paths;
}

// Leaves a quarter of the limit free, so that this is seldom needed.
void trim(const CachePlace& place) {
  std::multimap<std::pair<int64_t, int64_t>, std::pair<fs::path, int64_t>> files_by_age;
  std::vector<fs::path> links;
  int64_t total = 0;
  for (const fs::path& folder : listing(place.root)) {
    const std::string folder_name = folder.filename();
    const auto is_of_kind = [&](const char* kind) { return folder_name.starts_with(kind); };
    if (!is_digest(folder_name.substr(folder_name.rfind('-') + 1)) ||
        !(is_of_kind("kernels-") || is_of_kind("programs-") || is_of_kind("drivers-"))) {
      continue;
    }
    for (const fs::path& path : listing(folder)) {
      struct stat status {};
      const std::string name = path.filename();
      if (!is_digest(name.substr(0, name.find('.'))) || lstat(path.c_str(), &status) != 0) continue;
      if (S_ISLNK(status.st_mode)) {
        links.push_back(path);
      } else {
        files_by_age.insert(
            {{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, {path, status.st_size}});
        total += status.st_size;
      }
    }
  }
  const int64_t wanted = place.limit - place.limit / 4;
  if (total <= wanted) return;
  for (auto file = files_by_age.begin(); total > wanted; ++file) {
    unlink(file->second.first.c_str());
    total -= file->second.second;
  }
  for (const fs::path& link : links) {
    if (access(link.c_str(), F_OK) != 0) unlink(link.c_str());
  }
}

// On average once for every 32nd of the limit that is written, however many processes write it.
bool is_time_to_trim(int64_t written, int64_t limit) {
  std::random_device source;
  return std::uniform_int_distribution<int64_t>(0, limit / 32)(source) < written;
}

}  // namespace

DiskCache::DiskCache(CachePlace place, std::string_view kind, std::string_view format)
    : place_(std::move(place)) {
  if (!place_.root.empty())
    folder_ = concat(place_.root, "/", kind, kVersion, digest_of(format).hex(), "/");
}

std::optional<DiskCache::Batch> DiskCache::find(const std::string& key) const {
  if (!is_on()) return {};
  const std::string file = read_own_file(folder_ + key);
  if (file.size() < kChecksumSize) return {};
  const std::string_view contents = std::string_view(file).substr(kChecksumSize);
  if (!file.starts_with(digest_of(contents).hex())) return {};
  Batch batch;
  try {
    for (const wire::Field& field : wire::fields(contents)) {
      if (field.number() == kKey) batch.keys.emplace_back(field.bytes());
      if (field.number() == kBinary) batch.binary = field.bytes();
    }
  } catch (const Error&) {
    return {};
  }
  if (std::find(batch.keys.begin(), batch.keys.end(), key) == batch.keys.end()) return {};
  return batch;
}

void DiskCache::store(const Batch& batch) const {
  if (!is_on()) return;
  wire::Writer contents;
  for (const std::string& key : batch.keys) contents.bytes(kKey, key);
  contents.bytes(kBinary, batch.binary);
  const std::string checksum = digest_of(contents.data()).hex();
  const std::string name = checksum + ".bin";
  make_folders(folder_);
  const auto write_batch = [&](const std::string& path) {
    return write_file(path, checksum + contents.data());
  };
  const auto link_to_batch = [&](const std::string& path) {
    return symlink(name.c_str(), path.c_str()) == 0;
  };
  if (!publish(folder_ + name, write_batch)) return;
  for (const std::string& key : batch.keys) publish(folder_ + key, link_to_batch);
  if (is_time_to_trim(std::ssize(contents.data()), place_.limit)) trim(place_);
}

}  // namespace jaxe
