#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <random>

#include "base/error.h"
#include "base/hash.h"
#include "base/wire.h"

namespace jaxe::runtime {
namespace {

constexpr std::string_view kVersion = "kernels-1-";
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

}  // namespace

DiskCache::DiskCache(const std::string& root, std::string_view binary_format) {
  if (!root.empty()) folder_ = concat(root, "/", kVersion, digest_of(binary_format).hex(), "/");
}

std::optional<DiskCache::Batch> DiskCache::find(const std::string& key) const {
  if (!is_on()) return {};
  const std::string file = read_own_file(folder_ + key);
  if (file.size() < kChecksumSize) return {};
  const std::string_view contents = std::string_view(file).substr(kChecksumSize);
  if (!file.starts_with(digest_of(contents).hex())) return {};
  Batch batch;
  for (const wire::Field& field : wire::fields(contents)) {
    if (field.number() == kKey) batch.keys.emplace_back(field.bytes());
    if (field.number() == kBinary) batch.binary = field.bytes();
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
}

}  // namespace jaxe::runtime
