#include "kldiv/compare.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <memory>
#include <mutex>
#include <numeric>

#include "compare/guess_kind.h"
#include "compare/summary.h"
#include "cpu/threads.h"
#include "cpu/top_class.h"
#include "io/npy.h"
#include "io/row_reader.h"
#include "math/formats.h"

namespace kldiv {
namespace {

// The elements of each file that a thread takes at a time.
constexpr std::int64_t kShare = 4 << 20;

// A source, opened and with its kind settled.
class Side {
 public:
  explicit Side(const Source& source) : reader(source.name), kind_(source.kind) {
    if (reader.classes() == 1) {
      io::fail(
          source.name,
          "has one class on its last axis. A binary classifier needs a column for each outcome.");
    }
    if (kind_ == Kind::labels)
      io::fail(source.name, "must be probs, counts or logits, not labels.");
  }

  Reading settle_kind() {
    const KindGuess guess = kind_ ? KindGuess{*kind_, "as asked"} : guess_kind(reader);
    kind_ = guess.kind;
    return {reader.name(),         reader.tensor().name, reader.stored_dtype(),
            reader.tensor().shape, guess.kind,           guess.reason};
  }

  Input read(std::int64_t first, std::int64_t count, std::vector<std::byte>& buffer) const {
    return {reader.read(first, count, buffer), kind_.value()};
  }

  // "row 7", with "at [1, 3]" if there are several leading axes.
  [[nodiscard]] std::string place(std::int64_t row) const {
    const Shape position = reader.position(row);
    if (position.size() < 2) return fmt::format("row {}", row);
    return fmt::format("row {} (at [{}])", row, fmt::join(position, ", "));
  }

  void refuse_nan(const Input& batch, std::int64_t first) const {
    const View& view = batch.values;
    for (std::int64_t i = 0; i < view.shape[0] * view.shape[1]; ++i) {
      const std::byte* cell = static_cast<const std::byte*>(view.data) + i * size_of(view.dtype);
      if (!std::isnan(read_value(view.dtype, cell))) continue;
      io::fail(reader.name(), fmt::format("{} has NaN at class {}.",
                                          place(first + i / view.shape[1]), i % view.shape[1]));
    }
  }

  [[noreturn]] void refuse(const RowError::Fault& fault, std::int64_t first) const {
    const std::string kinds = fault.argument == 'p' ? fault.fits + ",auto" : "auto," + fault.fits;
    io::fail(
        reader.name(),
        fmt::format(
            "read as {}, each row {}, but {} {}.{}", name_of(kind_.value()), fault.rule,
            place(first + fault.row), fault.found,
            fault.fits.empty() ? "" : fmt::format(" For {} pass --kind {}.", fault.fits, kinds)));
  }

  io::RowReader reader;

 private:
  std::optional<Kind> kind_;
};

struct Candidate {
  explicit Candidate(const Source& source) : side(source) {}

  Side side;
  std::vector<double> kl;
  std::vector<double> reverse_kl;
  std::atomic<std::int64_t> agreements{0};
};

// Leading axes must agree, apart from those of length 1, unless one file has them flattened.
void require_same_rows(const io::RowReader& reference, const io::RowReader& candidate) {
  Shape wanted = reference.leading_shape();
  Shape found = candidate.leading_shape();
  std::erase(wanted, 1);
  std::erase(found, 1);
  const bool same_rows = wanted == found || (reference.rows() == candidate.rows() &&
                                             (wanted.size() == 1 || found.size() == 1));
  if (same_rows && reference.classes() == candidate.classes()) return;
  io::fail(candidate.name(),
           fmt::format("has the shape {}, but {} has {}: the {} differ.",
                       to_string(candidate.tensor().shape), reference.name(),
                       to_string(reference.tensor().shape), same_rows ? "classes" : "rows"));
}

void score_batch(const Side& reference, const Input& p, const std::vector<std::int64_t>& p_tops,
                 Candidate& candidate, const Input& q, std::int64_t first, const Options& options) {
  const std::span<double> kl(candidate.kl.data() + first, p_tops.size());
  try {
    evaluate(Measure::kl, p, q, kl, options);
  } catch (const RowError& error) {
    (error.fault().argument == 'p' ? reference : candidate.side).refuse(error.fault(), first);
  }
  if (std::any_of(kl.begin(), kl.end(), [](double x) { return std::isnan(x); })) {
    reference.refuse_nan(p, first);
    candidate.side.refuse_nan(q, first);
  }
  evaluate(Measure::kl, q, p, {candidate.reverse_kl.data() + first, kl.size()}, options);
  const std::vector<std::int64_t> q_tops = cpu::top_classes(q.values);
  candidate.agreements += std::inner_product(p_tops.begin(), p_tops.end(), q_tops.begin(),
                                             std::int64_t{0}, std::plus(), std::equal_to());
}

// Reads the reference once, whatever the number of candidates.
void score_rows(const Side& reference, std::deque<Candidate>& candidates,
                const CompareOptions& options) {
  const std::int64_t rows = reference.reader.rows();
  std::int64_t batch = reference.reader.batch_rows();
  for (Candidate& candidate : candidates) {
    batch = std::max(batch, candidate.side.reader.batch_rows());
    candidate.kl.resize(static_cast<std::size_t>(rows));
    candidate.reverse_kl.resize(static_cast<std::size_t>(rows));
  }
  const std::int64_t share =
      batch * std::max<std::int64_t>(1, kShare / (batch * reference.reader.classes()));
  std::mutex progress_mutex;
  std::int64_t done = 0;
  cpu::parallel_for((rows + share - 1) / share, cpu::available_threads(), [&](std::int64_t i) {
    std::vector<std::byte> p_buffer;
    std::vector<std::byte> q_buffer;
    const std::int64_t end = std::min(rows, (i + 1) * share);
    for (std::int64_t first = i * share; first < end; first += batch) {
      const std::int64_t count = std::min(batch, end - first);
      const Input p = reference.read(first, count, p_buffer);
      const std::vector<std::int64_t> p_tops = cpu::top_classes(p.values);
      for (Candidate& candidate : candidates) {
        score_batch(reference, p, p_tops, candidate, candidate.side.read(first, count, q_buffer),
                    first, {.temperature = options.temperature, .base = options.base});
      }
    }
    if (!options.progress) return;
    const std::scoped_lock lock(progress_mutex);
    done += end - i * share;
    options.progress(static_cast<double>(done) / static_cast<double>(rows));
  });
}

std::vector<WorstRow> worst_rows(const Side& reference, const Candidate& candidate,
                                 std::int64_t count) {
  const double* const kl = candidate.kl.data();
  const auto worse = [kl](std::int64_t i, std::int64_t j) {
    return kl[i] > kl[j] || (kl[i] == kl[j] && i < j);
  };
  std::vector<std::int64_t> rows;  // A heap, with the least bad first
  for (std::int64_t row = 0; row < reference.reader.rows() && count > 0; ++row) {
    if (std::ssize(rows) == count) {
      if (!worse(row, rows.front())) continue;
      std::pop_heap(rows.begin(), rows.end(), worse);
      rows.pop_back();
    }
    rows.push_back(row);
    std::push_heap(rows.begin(), rows.end(), worse);
  }
  std::sort_heap(rows.begin(), rows.end(), worse);

  std::vector<WorstRow> worst;
  std::vector<std::byte> p_buffer;
  std::vector<std::byte> q_buffer;
  for (const std::int64_t row : rows) {
    const Input p = reference.read(row, 1, p_buffer);
    const Input q = candidate.side.read(row, 1, q_buffer);
    worst.push_back({row, reference.reader.position(row), kl[row], cpu::top_classes(p.values)[0],
                     cpu::top_classes(q.values)[0],
                     std::isinf(kl[row]) ? impossible_class(p, q) : std::nullopt});
  }
  return worst;
}

// `--per-row ref.npy a.npy b.npy` must not cost the user ref.npy.
void refuse_model_output(const std::filesystem::path& path, const io::RowReader& reference) {
  bool alike = false;
  try {
    const io::RowReader old(path.string());
    alike = old.rows() == reference.rows() && old.classes() == reference.classes();
  } catch (const Error&) {
    return;  // It is absent, or no array.
  }
  if (alike) io::fail(path, "holds outputs like those being compared, so it is not overwritten.");
}

void save_rows(const io::OutputFile& file, Shape shape, const std::deque<Candidate>& candidates) {
  if (candidates.size() > 1) shape.insert(shape.begin(), std::ssize(candidates));
  const std::string header = io::npy_header(DType::f64, shape);
  std::vector<std::span<const std::byte>> parts{std::as_bytes(std::span(header))};
  for (const Candidate& candidate : candidates)
    parts.push_back(std::as_bytes(std::span(candidate.kl)));
  file.write(parts);
}

}  // namespace

CompareReport compare(const Source& reference_source, const std::vector<Source>& candidate_sources,
                      const CompareOptions& options) {
  if (candidate_sources.empty()) throw Error("compare: there is no candidate.");
  Side reference(reference_source);
  std::deque<Candidate> candidates(candidate_sources.begin(), candidate_sources.end());
  std::vector<std::filesystem::path> paths{reference.reader.file().path()};
  for (const Candidate& candidate : candidates) {
    require_same_rows(reference.reader, candidate.side.reader);
    paths.push_back(candidate.side.reader.file().path());
  }
  std::optional<io::OutputFile> per_row;
  if (options.per_row) {
    per_row.emplace(*options.per_row, paths);
    refuse_model_output(*options.per_row, reference.reader);
  }

  CompareReport report{
      reference.reader.rows(), reference.reader.classes(), reference.settle_kind(), {}};
  for (Candidate& candidate : candidates) {
    report.candidates.emplace_back().reading = candidate.side.settle_kind();
  }
  score_rows(reference, candidates, options);
  if (per_row) save_rows(*per_row, reference.reader.leading_shape(), candidates);

  // Each direction of each candidate is a job of its own.
  cpu::parallel_for(2 * std::ssize(candidates), cpu::available_threads(), [&](std::int64_t job) {
    Candidate& candidate = candidates[static_cast<std::size_t>(job / 2)];
    CandidateReport& result = report.candidates[static_cast<std::size_t>(job / 2)];
    if (job % 2 == 1) {
      result.reverse_kl = summarize(candidate.reverse_kl);
      return;
    }
    result.top1_agreement =
        static_cast<double>(candidate.agreements) / static_cast<double>(report.rows);
    result.worst_rows = worst_rows(reference, candidate, options.worst_rows);
    result.kl = summarize(candidate.kl);
  });
  return report;
}

}  // namespace kldiv
