#include "kldiv/compare.h"

#include <cmath>

#include "io/npy.h"
#include "kldiv/pack.h"
#include "support.h"

namespace kldiv::test {
namespace {

KLDIV_ON_EACH_INSTRUCTION_SET(Compare);

TEST_P(Compare, Gpt2Sample) {
  const std::string data = KLDIV_SOURCE_DIR "/examples/data/";
  double progress = 0;
  const CompareReport report =
      compare({data + "gpt2.npy"}, {{data + "distilgpt2.npy"}, {data + "gpt2.npy"}},
              {.progress = [&](double done) { progress = done; }});
  EXPECT_EQ(report.classes, 50257);
  EXPECT_EQ(report.reference.kind, Kind::logits);
  EXPECT_NEAR(report.candidates[0].kl.mean, 0.4826239010, 1e-7);  // SciPy, in float64
  EXPECT_EQ(report.candidates[0].top1_agreement.value, 4.0 / 12);
  EXPECT_EQ(report.candidates[1].kl.max, 0);
  EXPECT_EQ(progress, 1);
}

TEST_P(Compare, APackInBatchesOfOddSizes) {
  const Stored a(normal_draws(6 * 301, 1), DType::bf16);
  const Stored b(normal_draws(6 * 301, 2), DType::f32);
  const TemporaryFile file;
  PackWriter writer(file.path(), {6, 301, {3, {0, 300, -1, 5, 6, 7}}});
  writer.write(logits(a.view({2, 3, 301})));
  writer.commit();
  Comparison packed({"a", "b"});
  packed.update(Pack(file.path()), 0, {logits(b.view({6, 301}))});
  const CompareReport report = Comparison::deserialize(packed.serialize()).summary();
  const std::vector<double> exact = kl(logits(a.view({6, 301})), logits(b.view({6, 301})));
  EXPECT_EQ(report.rows, 5);
  EXPECT_NEAR(report.candidates[0].kl.mean,
              (exact[0] + exact[1] + exact[3] + exact[4] + exact[5]) / 5,
              4 * report.candidates[0].packed->sampling_error);
}

void check_array_damage(const std::string& whole) {
  check_damage(whole, [](const std::string& path) { compare({path}, {{path}}); });
}

TEST(DamagedFiles, AreNamed) {
  using namespace std::string_literals;
  const std::string data = "\0\0\0\0\0\0\x80\xbf"s;  // 0 and -1
  check_array_damage(io::npy_header(DType::f32, {1, 2}) + data);
  const std::string table = R"({"x":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]}})";
  check_array_damage(static_cast<char>(table.size()) + std::string(7, '\0') + table + data);
}

TEST(Files, ADamagedLlamaFileGivesAnErrorThatNamesIt) {
  const std::array<std::int32_t, 6> counts_and_tokens{3, 2, 1, 0, 1, 1};
  const std::array<float, 2> scale_and_least{1.0F / 65535, -1.3132617F};
  std::string whole = "_logits_";
  whole.append(reinterpret_cast<const char*>(counts_and_tokens.data()), sizeof counts_and_tokens);
  whole.append(reinterpret_cast<const char*>(scale_and_least.data()), sizeof scale_and_least);
  check_array_damage(whole + std::string("\0\0\xff\xff", 4));
}

}  // namespace
}  // namespace kldiv::test
