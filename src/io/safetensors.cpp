#include "io/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace kldiv::io {
namespace {

using nlohmann::json;

json read_table(const InputFile& file, std::uint64_t length) {
  if (length > kMostHeaderBytes) {
    fail(file.path(), fmt::format("claims a header of {} bytes; the limit is 16 MiB.", length));
  }
  try {
    json table = json::parse(file.read(8, static_cast<std::int64_t>(length)));
    table.erase("__metadata__");
    return table;
  } catch (const json::parse_error& error) {
    fail(file.path(), fmt::format("has a malformed JSON header, at byte {}.", 7 + error.byte));
  } catch (const json::exception&) {
    fail(file.path(), "has a number in its header that is out of range.");
  }
}

std::string some_names(const json& table) {
  constexpr std::size_t kMostNames = 8;
  std::string names;
  std::size_t count = 0;
  for (const auto& item : table.items()) {
    if (count++ == kMostNames)
      return fmt::format("{} and {} more", names, table.size() - kMostNames);
    names += fmt::format("{}{:?}", names.empty() ? "" : ", ", item.key().substr(0, 100));
  }
  return names;
}

// Nothing unless the field is a short list of counts.
std::optional<Shape> counts_in(const json& entry, const char* field) {
  const auto is_count = [](const json& x) {
    return x.is_number_unsigned() && x.get<std::uint64_t>() < std::uint64_t{1} << 62U;
  };
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() || list->size() > kMostAxes ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    return std::nullopt;
  }
  return list->get<Shape>();
}

StoredType type_of(const InputFile& file, const std::string& name, const std::string& dtype) {
  using enum StoredType::Family;
  static const std::map<std::string, StoredType> kTypes{
      {"F64", {floating, 8}}, {"F32", {floating, 4}}, {"F16", {floating, 2}}, {"BF16", {bfloat, 2}},
      {"I64", {integer, 8}},  {"I32", {integer, 4}},  {"I16", {integer, 2}},  {"I8", {integer, 1}},
      {"U64", {natural, 8}},  {"U32", {natural, 4}},  {"U16", {natural, 2}},  {"U8", {natural, 1}},
      {"BOOL", {natural, 1}}};
  const auto found = kTypes.find(dtype);
  if (found == kTypes.end()) {
    fail(file.path(),
         fmt::format("tensor {:?} holds {:?}, but must hold integers, F64, F32, F16 or "
                     "BF16.",
                     name, dtype.substr(0, 20)));
  }
  return found->second;
}

}  // namespace

Tensor read_safetensors_header(const InputFile& file, const std::optional<std::string>& name) {
  const std::uint64_t length = file.read_little_endian(0, 8);
  const json table = read_table(file, length);
  if (table.empty()) fail(file.path(), "holds no tensor.");
  if (!name && table.size() > 1) {
    fail(file.path(), fmt::format("holds the tensors {}. Pick one with {}:NAME.", some_names(table),
                                  file.path().string()));
  }
  const auto entry = name ? table.find(*name) : table.begin();
  if (entry == table.end()) {
    fail(file.path(), fmt::format("has no tensor {:?}, only {}.", *name, some_names(table)));
  }

  const std::optional<Shape> shape = counts_in(*entry, "shape");
  const std::optional<Shape> range = counts_in(*entry, "data_offsets");
  const auto dtype = entry->find("dtype");
  if (!shape || !range || range->size() != 2 || dtype == entry->end() || !dtype->is_string()) {
    fail(file.path(),
         fmt::format("tensor {:?} lacks a valid dtype, shape or data_offsets.", entry.key()));
  }
  Tensor tensor{entry.key(), type_of(file, entry.key(), dtype->get<std::string>()), *shape, false,
                8 + static_cast<std::int64_t>(length) + range->front()};
  if (byte_count(tensor) != range->back() - range->front()) {
    fail(file.path(), fmt::format("tensor {:?} has the shape {}, which does not fit its {} bytes.",
                                  entry.key(), to_string(*shape), range->back() - range->front()));
  }
  return tensor;
}

}  // namespace kldiv::io
