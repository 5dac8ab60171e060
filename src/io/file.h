// Files whose errors name them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kldiv::io {

// Throws Error("<path>: <problem>").
[[noreturn]] void fail(const std::filesystem::path& path, std::string_view problem);

// A regular file, which any number of threads may read at once.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::int64_t size() const { return size_; }

  void read(std::int64_t offset, std::int64_t count, void* to) const;
  [[nodiscard]] std::string read(std::int64_t offset, std::int64_t count) const;
  [[nodiscard]] std::uint64_t read_little_endian(std::int64_t offset, int count) const;

 private:
  void require_bytes(std::int64_t offset, std::int64_t count) const;

  std::filesystem::path path_;
  std::int64_t size_ = 0;
  int descriptor_ = -1;
};

// A file that will be replaced whole or not at all. Making one checks the path, so that a long job
// can fail before it starts.
class OutputFile {
 public:
  OutputFile(std::filesystem::path path, const std::vector<std::filesystem::path>& inputs);

  void write(const std::vector<std::span<const std::byte>>& parts) const;

 private:
  friend class DraftFile;

  std::filesystem::path path_;
  std::filesystem::path target_;  // With links followed
};

// A file beside an output, which takes its place at commit() and is otherwise removed.
class DraftFile {
 public:
  explicit DraftFile(OutputFile output);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // From any number of threads.
  void write(std::int64_t offset, std::span<const std::byte> bytes) const;
  void commit();

 private:
  OutputFile output_;
  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace kldiv::io
