kldiv_require(benchmark "" libbenchmark-dev benchmark google-benchmark)

add_executable(kldiv_benchmarks divergence_benchmark.cpp)
target_link_libraries(kldiv_benchmarks PRIVATE kldiv::kldiv kldiv_flags benchmark::benchmark_main)
