#include "kldiv/compare.h"

#include <cmath>

#include "io/npy.h"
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

}  // namespace
}  // namespace kldiv::test
